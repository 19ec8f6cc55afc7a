// Package sim is what the SDK layers share: the schemas that samestate hands over, the client of
// its cloud, and serving a provider.
package sim

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
)

// Spec is everything that one host process serves.
type Spec struct {
	Layer string
	Cloud Cloud
	Types map[string]Resource
	// Package is the schema that the bridge gives Pulumi.
	Package string
}

// Resource is a resource type, without its id.
type Resource struct {
	Version    int
	Attributes Fields
	// NestedAttributes has its blocks declared as attributes.
	NestedAttributes bool `json:"nested_attributes"`
	Timeouts         bool
}

// Fields are attributes by name.
type Fields map[string]Attribute

// Attribute is an attribute or a nested block, as a scenario file writes it.
type Attribute struct {
	Type      Type
	Mode      string
	Default   Value
	ForceNew  bool `json:"force_new"`
	Sensitive bool
	Quirk     string
	Declared  []string
	WasNumber bool `json:"was_number"`
}

// The quirks that a provider has to cope with. A set needs no help with its order.
const (
	EmptyForAbsent = "empty-for-absent"
	UpperCases     = "upper-cases"
)

// Key is the attribute that tells the blocks of a set apart.
const Key = "key"

// Label is the attribute from which the cloud makes ids.
const Label = "label"

// Is reports whether the attribute is to be declared in this way, such as "state-func".
func (a Attribute) Is(declared string) bool { return slices.Contains(a.Declared, declared) }

// Required reports whether the config must set it.
func (a Attribute) Required() bool { return a.Mode == "required" }

// Optional reports whether the config may set it or not.
func (a Attribute) Optional() bool { return !a.Required() && a.Mode != "computed" }

// Computed reports whether the cloud fills it in.
func (a Attribute) Computed() bool { return a.Mode == "computed" || a.Mode == "optional-computed" }

// Type is string, number, bool or dynamic; a list, set or map of Element; or an object or block of Fields.
type Type struct {
	Kind    string
	Element *Type
	Fields  Fields
}

// IsBlock reports whether a config writes it with block syntax.
func (t Type) IsBlock() bool {
	return t.Kind == "block" || (t.Element != nil && t.Element.Kind == "block")
}

// UnmarshalJSON reads "string", {"list": ...} or {"block": {...}}.
func (t *Type) UnmarshalJSON(text []byte) error {
	var tagged map[string]json.RawMessage
	if json.Unmarshal(text, &tagged) != nil {
		return json.Unmarshal(text, &t.Kind)
	}
	for kind, inner := range tagged {
		if t.Kind = kind; kind == "object" || kind == "block" {
			return json.Unmarshal(inner, &t.Fields)
		}
		return json.Unmarshal(inner, &t.Element)
	}
	return fmt.Errorf("%s is no type", text)
}

// Load reads the spec that the first argument names.
func Load() Spec {
	text, err := os.ReadFile(os.Args[1])
	Check(err)
	var spec Spec
	Check(json.Unmarshal(text, &spec))
	return spec
}

// Check ends the process if it cannot start.
func Check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
