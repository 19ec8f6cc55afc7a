package framework

import (
	"math/big"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"samestate.test/hosts/sim"
)

func toTerraform(t tftypes.Type, data any) tftypes.Value {
	switch data := data.(type) {
	case sim.Unknown:
		return tftypes.NewValue(t, tftypes.UnknownValue)
	case []any:
		element := elementType(t)
		items := []tftypes.Value{}
		for _, item := range data {
			items = append(items, toTerraform(element, item))
		}
		return tftypes.NewValue(t, items)
	case map[string]any:
		entries := map[string]tftypes.Value{}
		if object, ok := t.(tftypes.Object); ok {
			for name, field := range object.AttributeTypes {
				entries[name] = toTerraform(field, data[name])
			}
			return tftypes.NewValue(t, entries)
		}
		for key, entry := range data {
			entries[key] = toTerraform(elementType(t), entry)
		}
		return tftypes.NewValue(t, entries)
	}
	return tftypes.NewValue(t, data)
}

func elementType(t tftypes.Type) tftypes.Type {
	switch t := t.(type) {
	case tftypes.List:
		return t.ElementType
	case tftypes.Set:
		return t.ElementType
	}
	return t.(tftypes.Map).ElementType
}

func fromTerraform(value tftypes.Value) any {
	var (
		text    string
		flag    bool
		number  big.Float
		items   []tftypes.Value
		entries map[string]tftypes.Value
	)
	switch {
	case !value.IsKnown():
		return sim.Unknown{}
	case value.IsNull():
		return nil
	case value.As(&text) == nil:
		return text
	case value.As(&flag) == nil:
		return flag
	case value.As(&number) == nil:
		nearest, _ := number.Float64()
		return nearest
	case value.As(&entries) == nil:
		converted := map[string]any{}
		for key, entry := range entries {
			converted[key] = fromTerraform(entry)
		}
		return converted
	}
	sim.Check(value.As(&items))
	converted := []any{}
	for _, item := range items {
		converted = append(converted, fromTerraform(item))
	}
	return converted
}
