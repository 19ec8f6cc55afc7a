package framework

import (
	"math/big"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"samestate.test/hosts/sim"
)

func toTerraform(t tftypes.Type, data any) tftypes.Value {
	if t.Is(tftypes.DynamicPseudoType) {
		t = typeOf(data)
	}
	switch data := data.(type) {
	case sim.Unknown:
		return tftypes.NewValue(t, tftypes.UnknownValue)
	case []any:
		items := []tftypes.Value{}
		for i, item := range data {
			if tuple, ok := t.(tftypes.Tuple); ok {
				items = append(items, toTerraform(tuple.ElementTypes[i], item))
			} else {
				items = append(items, toTerraform(elementType(t), item))
			}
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

// typeOf is the type that a config gives a dynamic attribute with this value.
func typeOf(data any) tftypes.Type {
	switch data := data.(type) {
	case string:
		return tftypes.String
	case float64:
		return tftypes.Number
	case bool:
		return tftypes.Bool
	case []any:
		tuple := tftypes.Tuple{ElementTypes: []tftypes.Type{}}
		for _, item := range data {
			tuple.ElementTypes = append(tuple.ElementTypes, typeOf(item))
		}
		return tuple
	case map[string]any:
		object := tftypes.Object{AttributeTypes: map[string]tftypes.Type{}}
		for key, entry := range data {
			object.AttributeTypes[key] = typeOf(entry)
		}
		return object
	}
	return tftypes.DynamicPseudoType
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
