package sdkv2

import (
	"github.com/hashicorp/go-cty/cty"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"samestate.test/hosts/sim"
)

// fromSDK converts what ResourceData.Get returns, in which a single block is a list of one.
func fromSDK(t sim.Type, value any) any {
	if set, ok := value.(*schema.Set); ok {
		value = set.List()
	}
	if whole, ok := value.(int); ok {
		return float64(whole)
	}
	items, isList := value.([]any)
	switch {
	case t.Kind == "block" && isList && len(items) == 0:
		return nil
	case t.Kind == "block" && isList:
		return fromSDK(t, items[0])
	case t.Kind == "block":
		// A block in which nothing is set comes as nil.
		fields := map[string]any{}
		for name, field := range t.Fields {
			if fields[name] = sim.Field(value, name); fields[name] != nil {
				fields[name] = fromSDK(field.Type, fields[name])
			}
		}
		return fields
	case isList:
		converted := []any{}
		for _, item := range items {
			converted = append(converted, fromSDK(*t.Element, item))
		}
		return converted
	case t.Kind == "string" && value == nil:
		// So does an empty string in a list.
		return ""
	}
	return value
}

var zeros = map[string]any{
	"string": "", "number": 0.0, "bool": false,
	"list": []any{}, "set": []any{}, "block": []any{}, "map": map[string]any{},
}

// toSDK converts for ResourceData.Set.
func toSDK(a sim.Attribute, value any) any {
	t := a.Type
	if number, isNumber := value.(float64); isNumber && a.Is("integer") {
		return int(number)
	}
	if value == nil || !t.IsBlock() {
		return value
	}
	blocks, fields := []any{value}, t.Fields
	if t.Element != nil {
		blocks, fields = sim.Items(value), t.Element.Fields
	}
	converted := []any{}
	for _, block := range blocks {
		entries := map[string]any{}
		for name, field := range fields {
			// The SDK loses a block that is set with no values at all.
			entries[name] = zeros[field.Type.Kind]
			if field.Is("integer") {
				entries[name] = 0
			}
			if inner := sim.Field(block, name); inner != nil {
				entries[name] = toSDK(field, inner)
			}
		}
		converted = append(converted, entries)
	}
	return converted
}

// fromCty converts a raw config or plan.
func fromCty(t sim.Type, value cty.Value) any {
	switch {
	case value.IsNull():
		return nil
	case !value.IsKnown():
		return sim.Unknown{}
	case value.Type() == cty.String:
		return value.AsString()
	case value.Type() == cty.Bool:
		return value.True()
	case value.Type() == cty.Number:
		number, _ := value.AsBigFloat().Float64()
		return number
	case value.Type().IsObjectType() || value.Type().IsMapType():
		entries := map[string]any{}
		for key, entry := range value.AsValueMap() {
			entries[key] = fromCty(t.Fields[key].Type, entry)
		}
		return entries
	case t.Element == nil:
		for _, only := range value.AsValueSlice() {
			return fromCty(t, only)
		}
		return nil
	}
	items := []any{}
	for _, item := range value.AsValueSlice() {
		items = append(items, fromCty(*t.Element, item))
	}
	return items
}
