package framework

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"samestate.test/hosts/sim"
)

type simResource struct {
	cloud   sim.Cloud
	name    string
	version int64
	block   sim.Type

	nestedAttributes bool
}

func (r *simResource) Metadata(_ context.Context, _ resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = r.name
}

func (r *simResource) declare() schema.Schema {
	if r.nestedAttributes {
		return schema.Schema{Version: r.version, Attributes: declareWithoutBlocks(r.block.Fields, atTop)}
	}
	attributes, blocks := declareFields(r.block.Fields, atTop)
	return schema.Schema{Version: r.version, Attributes: attributes, Blocks: blocks}
}

func (r *simResource) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	response.Schema = r.declare()
}

// ModifyPlan plans the nested blocks and the label, and leaves other attributes to the stock modifiers.
func (r *simResource) ModifyPlan(_ context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	planned, isPlanned := fromTerraform(request.Plan.Raw).(map[string]any)
	if !isPlanned {
		return
	}
	prior, config := sim.Value{Data: fromTerraform(request.State.Raw)}, sim.Value{Data: fromTerraform(request.Config.Raw)}
	answer, err := r.cloud.Call(sim.Request{Operation: "plan", Type: r.name, Values: config, Prior: prior})
	if err != nil {
		response.Diagnostics.AddError(err.Error(), "")
		return
	}
	for name, field := range r.block.Fields {
		if field.Type.IsBlock() || name == sim.Label {
			planned[name] = sim.Field(answer.Values.Data, name)
		}
	}
	response.Plan.Raw = toTerraform(r.terraformType(), planned)
	for _, name := range answer.Replacing {
		if r.block.Fields[name].Type.IsBlock() {
			response.RequiresReplace.Append(path.Root(name))
		}
	}
}

func (r *simResource) Create(_ context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	r.call("create", request.Plan.Raw, fromTerraform(request.Config.Raw), &response.State, &response.Diagnostics)
}

func (r *simResource) Read(_ context.Context, request resource.ReadRequest, response *resource.ReadResponse) {
	r.call("read", request.State.Raw, nil, &response.State, &response.Diagnostics)
}

func (r *simResource) Update(_ context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	r.call("update", request.Plan.Raw, fromTerraform(request.Config.Raw), &response.State, &response.Diagnostics)
}

func (r *simResource) Delete(_ context.Context, request resource.DeleteRequest, response *resource.DeleteResponse) {
	r.call("delete", request.State.Raw, nil, &response.State, &response.Diagnostics)
}

func (r *simResource) ImportState(ctx context.Context, request resource.ImportStateRequest, response *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, path.Root("id"), request, response)
}

func (r *simResource) terraformType() tftypes.Type {
	return r.declare().Type().TerraformType(context.Background())
}

// UpgradeState reads old state with today's schema. That has only gained attributes, and text in
// place of numbers, which the decoder of state converts.
func (r *simResource) UpgradeState(context.Context) map[int64]resource.StateUpgrader {
	current, upgraders := r.declare(), map[int64]resource.StateUpgrader{}
	keep := func(_ context.Context, request resource.UpgradeStateRequest, response *resource.UpgradeStateResponse) {
		response.State.Raw = request.State.Raw
	}
	for version := int64(0); version < r.version; version++ {
		upgraders[version] = resource.StateUpgrader{PriorSchema: &current, StateUpgrader: keep}
	}
	return upgraders
}

// call makes one request about the object that has these values, and stores what comes back.
func (r *simResource) call(operation string, values tftypes.Value, config any, state *tfsdk.State, diagnostics *diag.Diagnostics) {
	had := fromTerraform(values)
	id, _ := sim.Field(had, "id").(string)
	answer, err := r.cloud.Call(sim.Request{Operation: operation, Type: r.name, ID: id, Values: sim.Value{Data: had}, Config: sim.Value{Data: config}})
	if err != nil {
		// An engine gives no address for an object that has left the config, so this names the type.
		diagnostics.AddError(err.Error(), r.name)
		if operation != "create" || answer.Values.Data == nil {
			return
		}
	}
	keep := func(a sim.Attribute, had, answer any, _ bool) bool {
		isAbsent := a.Quirk == sim.EmptyForAbsent && had == nil && sim.IsZero(answer) && a.Optional() && !a.Computed()
		return (isAbsent && a.Default.Data == nil) || sim.IsRespelt(a, had, answer)
	}
	state.Raw = toTerraform(r.terraformType(), sim.Reconcile(r.block, had, answer.Values.Data, false, keep))
}
