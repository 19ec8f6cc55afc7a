package sim

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Value holds nil, Unknown, bool, float64, string, []any or map[string]any. Its JSON is that of
// a scenario file.
type Value struct{ Data any }

// Unknown is a value that is not known until apply.
type Unknown struct{}

// MarshalJSON doubles the dollar sign that starts a key.
func (v Value) MarshalJSON() ([]byte, error) {
	switch data := v.Data.(type) {
	case Unknown:
		return []byte(`{"$unknown":true}`), nil
	case []any:
		items := make([]Value, len(data))
		for i, item := range data {
			items[i] = Value{item}
		}
		return json.Marshal(items)
	case map[string]any:
		entries := map[string]Value{}
		for key, entry := range data {
			if strings.HasPrefix(key, "$") {
				key = "$" + key
			}
			entries[key] = Value{entry}
		}
		return json.Marshal(entries)
	}
	return json.Marshal(v.Data)
}

// UnmarshalJSON undoes MarshalJSON.
func (v *Value) UnmarshalJSON(text []byte) error {
	err := json.Unmarshal(text, &v.Data)
	v.Data = unescape(v.Data)
	return err
}

func unescape(data any) any {
	switch data := data.(type) {
	case []any:
		for i, item := range data {
			data[i] = unescape(item)
		}
	case map[string]any:
		if _, ok := data["$unknown"]; ok {
			return Unknown{}
		}
		entries := map[string]any{}
		for key, entry := range data {
			entries[strings.TrimPrefix(key, "$")] = unescape(entry)
		}
		return entries
	}
	return data
}

// Retyped is old state, with text in place of each number that has become a string.
func Retyped(fields Fields, state map[string]any) map[string]any {
	for name, field := range fields {
		if number, isNumber := state[name].(float64); isNumber && field.WasNumber {
			state[name] = strconv.FormatFloat(number, 'f', -1, 64)
		}
	}
	return state
}

// Field is an entry of a map, or nil.
func Field(data any, name string) any {
	entries, _ := data.(map[string]any)
	return entries[name]
}

// Items are the elements of a list, or none.
func Items(data any) []any {
	items, _ := data.([]any)
	return items
}

// IsZero reports whether data is nil, "", 0, false or empty.
func IsZero(data any) bool {
	switch data := data.(type) {
	case []any:
		return len(data) == 0
	case map[string]any:
		return len(data) == 0
	}
	return data == nil || data == "" || data == 0.0 || data == false
}

// Counterpart finds the block among others that stands for the one at index: by position in a
// list, and in a set by key, or else by meaning the same.
func Counterpart(collection Type, others []any, index int, block any) any {
	if collection.Kind == "list" {
		if index < len(others) {
			return others[index]
		}
		return nil
	}
	for _, other := range others {
		key := Field(block, Key)
		if (key != nil && key == Field(other, Key)) || (key == nil && alike(*collection.Element, block, other)) {
			return other
		}
	}
	return nil
}

// alike reports whether two values differ at most in case, in order within sets, and in null for
// zero.
func alike(t Type, a, b any) bool {
	switch {
	case t.Fields != nil:
		for name, field := range t.Fields {
			if !alike(field.Type, Field(a, name), Field(b, name)) {
				return false
			}
		}
		return true
	case IsZero(a) || IsZero(b):
		return IsZero(a) && IsZero(b)
	case t.Kind == "list" || t.Kind == "set":
		for i, item := range Items(a) {
			other := Counterpart(t, Items(b), i, item)
			if other == nil || !alike(*t.Element, item, other) {
				return false
			}
		}
		return len(Items(a)) == len(Items(b))
	}
	left, _ := json.Marshal(Value{a})
	right, _ := json.Marshal(Value{b})
	return strings.EqualFold(string(left), string(right))
}

// Reconcile is the API's answer, with what the provider had before wherever keep says that the
// answer only spells that differently.
func Reconcile(t Type, had, answer any, inSet bool, keep func(a Attribute, had, answer any, inSet bool) bool) any {
	if answer == nil || !t.IsBlock() {
		return answer
	}
	if t.Element != nil {
		blocks, unpaired := []any{}, slices.Clone(Items(had))
		for i, block := range Items(answer) {
			other := Counterpart(t, unpaired, i, block)
			// The API may answer alike for two blocks of a set that were sent differently.
			if at := slices.IndexFunc(unpaired, func(one any) bool { return reflect.DeepEqual(one, other) }); at >= 0 && t.Kind == "set" {
				unpaired = slices.Delete(unpaired, at, at+1)
			}
			blocks = append(blocks, Reconcile(*t.Element, other, block, inSet || t.Kind == "set", keep))
		}
		return blocks
	}
	values := map[string]any{}
	for name, field := range t.Fields {
		if keep(field, Field(had, name), Field(answer, name), inSet) {
			values[name] = Field(had, name)
		} else {
			values[name] = Reconcile(field.Type, Field(had, name), Field(answer, name), inSet, keep)
		}
	}
	return values
}

// IsRespelt reports whether the API has only changed the case of what it was sent.
func IsRespelt(a Attribute, had, answer any) bool {
	before, isText := had.(string)
	after, isStillText := answer.(string)
	return a.Quirk == UpperCases && isText && isStillText && strings.EqualFold(before, after)
}

// UpperCase is text as the API returns it, which changes only ASCII letters.
func UpperCase(text string) string {
	return strings.Map(func(letter rune) rune {
		if letter >= 'a' && letter <= 'z' {
			return letter - 'a' + 'A'
		}
		return letter
	}, text)
}
