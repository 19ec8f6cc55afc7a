package framework

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/boolplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/defaults"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/dynamicplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/listdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/listplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/mapdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/mapplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/numberdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/numberplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/objectdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/objectplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/setdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/setplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"samestate.test/hosts/sim"
)

// place is where an attribute sits. The stock modifiers and defaults pair a block with the prior
// one at its position, so inside blocks ModifyPlan does their work.
type place int

const (
	atTop place = iota
	inCollection
	// The Framework asks for a single block's required attributes even when it is absent.
	inSingleBlock
)

func declareFields(fields sim.Fields, at place) (map[string]schema.Attribute, map[string]schema.Block) {
	attributes, blocks := map[string]schema.Attribute{}, map[string]schema.Block{}
	for name, field := range fields {
		if field.Type.IsBlock() {
			blocks[name] = declareBlock(field.Type)
		} else {
			attributes[name] = declareAttribute(field, at)
		}
	}
	return attributes, blocks
}

func declareBlock(t sim.Type) schema.Block {
	if t.Element == nil {
		attributes, blocks := declareFields(t.Fields, inSingleBlock)
		return schema.SingleNestedBlock{Attributes: attributes, Blocks: blocks}
	}
	var nested schema.NestedBlockObject
	nested.Attributes, nested.Blocks = declareFields(t.Element.Fields, inCollection)
	if t.Kind == "set" {
		return schema.SetNestedBlock{NestedObject: nested}
	}
	return schema.ListNestedBlock{NestedObject: nested}
}

func declareWithoutBlocks(fields sim.Fields, at place) map[string]schema.Attribute {
	attributes := map[string]schema.Attribute{}
	for name, field := range fields {
		if field.Type.IsBlock() {
			attributes[name] = declareNested(field.Type)
		} else {
			attributes[name] = declareAttribute(field, at)
		}
	}
	return attributes
}

func declareNested(t sim.Type) schema.Attribute {
	if t.Element == nil {
		return schema.SingleNestedAttribute{Optional: true, Attributes: declareWithoutBlocks(t.Fields, inCollection)}
	}
	nested := schema.NestedAttributeObject{Attributes: declareWithoutBlocks(t.Element.Fields, inCollection)}
	if t.Kind == "set" {
		return schema.SetNestedAttribute{Optional: true, NestedObject: nested}
	}
	return schema.ListNestedAttribute{Optional: true, NestedObject: nested}
}

func declareAttribute(a sim.Attribute, at place) schema.Attribute {
	required := a.Required() && at != inSingleBlock
	optional := a.Optional() || (a.Required() && !required)
	computed := a.Computed() || a.Default.Data != nil
	switch a.Type.Kind {
	case "string":
		return schema.StringAttribute{
			Required: required, Optional: optional, Computed: computed, Sensitive: a.Sensitive,
			Default:       withDefault(a, at, func(v types.String) defaults.String { return stringdefault.StaticString(v.ValueString()) }),
			PlanModifiers: modifiers(a, at, stringplanmodifier.UseStateForUnknown(), stringplanmodifier.RequiresReplace()),
		}
	case "number":
		return schema.NumberAttribute{
			Required: required, Optional: optional, Computed: computed, Sensitive: a.Sensitive,
			Default:       withDefault(a, at, func(v types.Number) defaults.Number { return numberdefault.StaticBigFloat(v.ValueBigFloat()) }),
			PlanModifiers: modifiers(a, at, numberplanmodifier.UseStateForUnknown(), numberplanmodifier.RequiresReplace()),
		}
	case "bool":
		return schema.BoolAttribute{
			Required: required, Optional: optional, Computed: computed, Sensitive: a.Sensitive,
			Default:       withDefault(a, at, func(v types.Bool) defaults.Bool { return booldefault.StaticBool(v.ValueBool()) }),
			PlanModifiers: modifiers(a, at, boolplanmodifier.UseStateForUnknown(), boolplanmodifier.RequiresReplace()),
		}
	case "dynamic":
		return schema.DynamicAttribute{
			Optional: true, Sensitive: a.Sensitive,
			PlanModifiers: modifiers(a, at, dynamicplanmodifier.UseStateForUnknown(), dynamicplanmodifier.RequiresReplace()),
		}
	case "list":
		return schema.ListAttribute{
			ElementType: attrType(*a.Type.Element), Required: required, Optional: optional, Computed: computed, Sensitive: a.Sensitive,
			Default:       withDefault(a, at, listdefault.StaticValue),
			PlanModifiers: modifiers(a, at, listplanmodifier.UseStateForUnknown(), listplanmodifier.RequiresReplace()),
		}
	case "set":
		return schema.SetAttribute{
			ElementType: attrType(*a.Type.Element), Required: required, Optional: optional, Computed: computed, Sensitive: a.Sensitive,
			Default:       withDefault(a, at, setdefault.StaticValue),
			PlanModifiers: modifiers(a, at, setplanmodifier.UseStateForUnknown(), setplanmodifier.RequiresReplace()),
		}
	case "map":
		return schema.MapAttribute{
			ElementType: attrType(*a.Type.Element), Required: required, Optional: optional, Computed: computed, Sensitive: a.Sensitive,
			Default:       withDefault(a, at, mapdefault.StaticValue),
			PlanModifiers: modifiers(a, at, mapplanmodifier.UseStateForUnknown(), mapplanmodifier.RequiresReplace()),
		}
	default:
		return schema.ObjectAttribute{
			AttributeTypes: attrTypes(a.Type.Fields), Required: required, Optional: optional, Computed: computed, Sensitive: a.Sensitive,
			Default:       withDefault(a, at, objectdefault.StaticValue),
			PlanModifiers: modifiers(a, at, objectplanmodifier.UseStateForUnknown(), objectplanmodifier.RequiresReplace()),
		}
	}
}

func modifiers[Modifier any](a sim.Attribute, at place, keepState, replace Modifier) (chosen []Modifier) {
	if at == atTop && a.Computed() {
		chosen = append(chosen, keepState)
	}
	if at == atTop && a.ForceNew {
		chosen = append(chosen, replace)
	}
	return chosen
}

func withDefault[Value attr.Value, Default any](a sim.Attribute, at place, static func(Value) Default) (none Default) {
	if at != atTop || a.Default.Data == nil {
		return none
	}
	ctx, t := context.Background(), attrType(a.Type)
	value, err := t.ValueFromTerraform(ctx, toTerraform(t.TerraformType(ctx), a.Default.Data))
	sim.Check(err)
	return static(value.(Value))
}

func attrType(t sim.Type) attr.Type {
	switch t.Kind {
	case "string":
		return types.StringType
	case "number":
		return types.NumberType
	case "bool":
		return types.BoolType
	case "list":
		return types.ListType{ElemType: attrType(*t.Element)}
	case "set":
		return types.SetType{ElemType: attrType(*t.Element)}
	case "map":
		return types.MapType{ElemType: attrType(*t.Element)}
	}
	return types.ObjectType{AttrTypes: attrTypes(t.Fields)}
}

func attrTypes(fields sim.Fields) map[string]attr.Type {
	byName := map[string]attr.Type{}
	for name, field := range fields {
		byName[name] = attrType(field.Type)
	}
	return byName
}
