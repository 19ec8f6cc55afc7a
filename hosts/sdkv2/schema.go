// Package sdkv2 is a provider on HashiCorp's SDKv2, written as a careful author would write it.
package sdkv2

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"samestate.test/hosts/sim"
)

// Provider serves the spec's resource types.
func Provider(spec sim.Spec) *schema.Provider {
	resources := map[string]*schema.Resource{}
	for name, described := range spec.Types {
		api := resource{cloud: spec.Cloud, name: name, fields: described.Attributes}
		declared := &schema.Resource{
			Schema:        declareFields(described.Attributes, false),
			SchemaVersion: described.Version,
			CreateContext: api.create,
			ReadContext:   api.read,
			UpdateContext: api.update,
			DeleteContext: api.delete,
			Importer:      &schema.ResourceImporter{StateContext: schema.ImportStatePassthroughContext},
		}
		declareRelations(declared, described.Attributes)
		if described.Timeouts {
			limit := schema.DefaultTimeout(10 * time.Minute)
			declared.Timeouts = &schema.ResourceTimeout{Create: limit, Update: limit, Delete: limit}
		}
		upgrade := func(_ context.Context, state map[string]any, _ any) (map[string]any, error) {
			return sim.Retyped(described.Attributes, state), nil
		}
		for version := 0; version < described.Version; version++ {
			declared.StateUpgraders = append(declared.StateUpgraders, schema.StateUpgrader{
				Version: version,
				Type:    declared.CoreConfigSchema().ImpliedType(),
				Upgrade: upgrade,
			})
		}
		resources[name] = declared
	}
	return &schema.Provider{ResourcesMap: resources}
}

// declareRelations adds what takes more than one attribute's own schema.
func declareRelations(declared *schema.Resource, fields sim.Fields) {
	// The label is read only on create, so that a resource can be renamed.
	declared.Schema[sim.Label].DiffSuppressFunc = func(_, before, _ string, d *schema.ResourceData) bool {
		return before != "" && d.Id() != ""
	}
	var forcing []string
	for name, field := range fields {
		if field.Is("customize-diff") {
			declared.Schema[name].ForceNew, forcing = false, append(forcing, name)
		}
		for other, rival := range fields {
			if other != name && field.Is("conflicts-with") && rival.Is("conflicts-with") {
				declared.Schema[name].ConflictsWith = append(declared.Schema[name].ConflictsWith, other)
			}
		}
	}
	if forcing == nil {
		return
	}
	declared.CustomizeDiff = func(_ context.Context, diff *schema.ResourceDiff, _ any) error {
		for _, name := range forcing {
			if diff.Id() != "" && diff.HasChange(name) {
				if err := diff.ForceNew(name); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

var types = map[string]schema.ValueType{
	"string": schema.TypeString,
	"number": schema.TypeFloat,
	"bool":   schema.TypeBool,
	"list":   schema.TypeList,
	"set":    schema.TypeSet,
	"map":    schema.TypeMap,
	"block":  schema.TypeList,
}

func declareFields(fields sim.Fields, inSet bool) map[string]*schema.Schema {
	declared := map[string]*schema.Schema{}
	for name, field := range fields {
		declared[name] = declare(field, inSet)
	}
	return declared
}

func declare(a sim.Attribute, inSet bool) *schema.Schema {
	declared := &schema.Schema{
		Type:      types[a.Type.Kind],
		Required:  a.Required(),
		Optional:  a.Optional(),
		Computed:  a.Computed(),
		Default:   a.Default.Data,
		ForceNew:  a.ForceNew,
		Sensitive: a.Sensitive,
	}
	switch {
	case a.Type.Kind == "block":
		if a.Optional() {
			declared.MaxItems = 1
		}
		declared.Elem = &schema.Resource{Schema: declareFields(a.Type.Fields, inSet)}
	case a.Type.IsBlock():
		declared.Elem = &schema.Resource{Schema: declareFields(a.Type.Element.Fields, inSet || a.Type.Kind == "set")}
	case a.Type.Element != nil:
		declared.Elem = &schema.Schema{Type: types[a.Type.Element.Kind]}
	}
	if a.Is("integer") {
		declared.Type = schema.TypeInt
		if number, isSet := a.Default.Data.(float64); isSet {
			declared.Default = int(number)
		}
	}
	if a.Is("set-hash") {
		usual := schema.HashResource(declared.Elem.(*schema.Resource))
		declared.Set = func(block any) int { return schema.HashString(strconv.Itoa(usual(block))) }
	}
	if a.Is("state-func") {
		declared.StateFunc = func(value any) string {
			text, _ := value.(string)
			return sim.UpperCase(text)
		}
		return declared
	}
	// A suppressed diff still changes a set's hash, so there the read keeps the old spelling.
	if a.Quirk == sim.UpperCases && !inSet && (a.Required() || a.Optional()) {
		declared.DiffSuppressFunc = func(_, before, after string, _ *schema.ResourceData) bool {
			return before != "" && strings.EqualFold(before, after)
		}
	}
	return declared
}
