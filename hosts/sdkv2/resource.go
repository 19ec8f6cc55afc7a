package sdkv2

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"samestate.test/hosts/sim"
)

type resource struct {
	cloud  sim.Cloud
	name   string
	fields sim.Fields
}

func (r resource) block() sim.Type { return sim.Type{Kind: "block", Fields: r.fields} }

func (r resource) create(_ context.Context, d *schema.ResourceData, _ any) diag.Diagnostics {
	return r.call("create", d, r.inputs(d))
}

func (r resource) read(_ context.Context, d *schema.ResourceData, _ any) diag.Diagnostics {
	return r.call("read", d, nil)
}

func (r resource) update(_ context.Context, d *schema.ResourceData, _ any) diag.Diagnostics {
	failure := r.call("update", d, r.inputs(d))
	// Otherwise the SDK stores the values that the update failed to set.
	d.Partial(failure.HasError())
	return failure
}

func (r resource) delete(_ context.Context, d *schema.ResourceData, _ any) diag.Diagnostics {
	return r.call("delete", d, nil)
}

// current is what the SDK holds, which is zero for whatever is not set.
func (r resource) current(d *schema.ResourceData) map[string]any {
	values := map[string]any{}
	for name, field := range r.fields {
		values[name] = fromSDK(field.Type, d.Get(name))
	}
	return values
}

func (r resource) inputs(d *schema.ResourceData) any {
	config, plan := fromCty(r.block(), d.GetRawConfig()), fromCty(r.block(), d.GetRawPlan())
	return r.withAssets(withoutUnset(r.block(), r.current(d), config, plan))
}

// assetText is the content of the file that the bridge has written for an asset.
func assetText(field sim.Attribute, value any) (string, bool) {
	path, _ := value.(string)
	if !field.Is("asset") || !strings.HasPrefix(filepath.Base(path), "pulumi-asset") {
		return "", false
	}
	text, err := os.ReadFile(path)
	return string(text), err == nil
}

func (r resource) withAssets(values any) any {
	entries, _ := values.(map[string]any)
	for name, value := range entries {
		if text, isAsset := assetText(r.fields[name], value); isAsset {
			entries[name] = text
		}
	}
	return values
}

// withoutUnset drops each zero that only stands for "not set". A zero is meant if the config has
// it, or if it is filled in and the plan has it.
func withoutUnset(t sim.Type, value, config, plan any) any {
	if value == nil || !t.IsBlock() {
		return value
	}
	if t.Element != nil {
		blocks := []any{}
		for i, block := range sim.Items(value) {
			configured, planned := sim.Counterpart(t, sim.Items(config), i, block), sim.Counterpart(t, sim.Items(plan), i, block)
			blocks = append(blocks, withoutUnset(*t.Element, block, configured, planned))
		}
		return blocks
	}
	isZero := func(data any) bool { return data != nil && sim.IsZero(data) }
	values := map[string]any{}
	for name, field := range t.Fields {
		own, configured, planned := sim.Field(value, name), sim.Field(config, name), sim.Field(plan, name)
		// In a block that holds only zeros, the SDK gives nil for each.
		if own == nil && isZero(configured) {
			own = configured
		} else if own == nil && isZero(field.Default.Data) {
			own = field.Default.Data
		}
		isFilledIn := field.Computed() || field.Default.Data != nil
		isMeant := field.Required() || isZero(configured) || isZero(field.Default.Data) || (isFilledIn && isZero(planned))
		if !sim.IsZero(own) || isMeant {
			values[name] = withoutUnset(field.Type, own, configured, planned)
		}
	}
	return values
}

// call makes one request, and stores the object that comes back.
func (r resource) call(operation string, d *schema.ResourceData, inputs any) diag.Diagnostics {
	request := sim.Request{Operation: operation, Type: r.name, ID: d.Id(), Values: sim.Value{Data: inputs}}
	if inputs != nil {
		request.Config.Data = r.withAssets(fromCty(r.block(), d.GetRawConfig()))
	}
	response, failure := r.cloud.Call(request)
	if failure != nil && (operation != "create" || response.Values.Data == nil) {
		return r.diagnose(failure)
	}
	had := r.current(d)
	id, _ := sim.Field(response.Values.Data, "id").(string)
	if d.SetId(id); id == "" {
		return nil
	}
	keep := func(a sim.Attribute, had, answer any, inSet bool) bool { return inSet && sim.IsRespelt(a, had, answer) }
	answer := sim.Reconcile(r.block(), had, response.Values.Data, false, keep)
	for name, field := range r.fields {
		if _, isAsset := assetText(field, had[name]); isAsset {
			continue
		}
		// Setting nil would store a zero where state may have null.
		if sim.Field(answer, name) == nil && sim.IsZero(had[name]) {
			continue
		}
		if err := d.Set(name, toSDK(field, sim.Field(answer, name))); err != nil {
			return diag.FromErr(err)
		}
	}
	return r.diagnose(failure)
}

// diagnose names the type, since an engine gives no address for an object that has left the config.
func (r resource) diagnose(failure error) diag.Diagnostics {
	if failure == nil {
		return nil
	}
	return diag.Diagnostics{{Severity: diag.Error, Summary: failure.Error(), Detail: r.name}}
}
