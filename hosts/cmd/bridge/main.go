//go:build bridge

// Command bridge serves an SDK layer to Pulumi, through the real bridge. It is built against a
// go.mod of its own, since the bridge needs Pulumi's fork of the SDK.
package main

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"strings"

	"github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfbridge"
	shim "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfshim"
	shimv2 "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfshim/sdk-v2"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc"

	"samestate.test/hosts/sdkv2"
	"samestate.test/hosts/sim"
)

const (
	name    = "sim"
	version = "1.0.0"
)

// Files that only some bridge releases can build fill these in.
var (
	serveFramework func(sim.Spec, tfbridge.ProviderInfo) (pulumirpc.ResourceProviderServer, error)
	shimOptions    = map[string]func(sim.Spec) shim.Provider{}
)

func main() {
	spec := sim.Load()
	sim.Serve(func(server *grpc.Server) error {
		provider, err := bridge(spec)
		if err == nil {
			pulumirpc.RegisterResourceProviderServer(server, provider)
		}
		return err
	})
}

func bridge(spec sim.Spec) (pulumirpc.ResourceProviderServer, error) {
	info := tfbridge.ProviderInfo{Name: name, Version: version, Resources: map[string]*tfbridge.ResourceInfo{}}
	for typeName, resource := range spec.Types {
		info.Resources[typeName] = &tfbridge.ResourceInfo{
			Tok:    tokens.Type(name + ":index:" + typeName),
			Fields: describeFields(resource.Attributes),
		}
	}
	shimmed := func(spec sim.Spec) shim.Provider { return shimv2.NewProvider(sdkv2.Provider(spec)) }
	for _, option := range strings.Fields(strings.ReplaceAll(os.Getenv("SAMESTATE_BRIDGE_OPTIONS"), ",", " ")) {
		if field := reflect.ValueOf(&info).Elem().FieldByName(option); field.Kind() == reflect.Bool {
			field.SetBool(true)
		} else if shimmed = shimOptions[option]; shimmed == nil {
			return nil, fmt.Errorf("this bridge has no option %s; name a bool field of its ProviderInfo", option)
		}
	}
	if spec.Layer != "framework" {
		info.P = shimmed(spec)
		return tfbridge.NewProvider(context.Background(), nil, name, version, info.P, info, []byte(spec.Package)), nil
	}
	if serveFramework == nil {
		return nil, fmt.Errorf("this bridge has no Framework half in its main module; use a newer one")
	}
	return serveFramework(spec, info)
}

// describeFields gives each attribute its name in Pulumi, so that the bridge does not pluralise it.
func describeFields(fields sim.Fields) map[string]*tfbridge.SchemaInfo {
	infos := map[string]*tfbridge.SchemaInfo{}
	for name, field := range fields {
		infos[name] = describe(field.Type)
		infos[name].Name = name
		if field.Is("renamed") {
			infos[name].Name = "my"
			for _, word := range strings.FieldsFunc(name, func(letter rune) bool { return letter == '_' }) {
				infos[name].Name += strings.ToUpper(word[:1]) + word[1:]
			}
		}
		if field.Type.Kind == "block" && (field.Is("as-list") || !field.Optional()) {
			isObject := !field.Is("as-list")
			infos[name].MaxItemsOne = &isObject
		}
		if field.Is("asset") {
			infos[name].Asset = &tfbridge.AssetTranslation{Kind: tfbridge.FileAsset}
		}
	}
	return infos
}

func describe(t sim.Type) *tfbridge.SchemaInfo {
	switch {
	case t.Element != nil:
		return &tfbridge.SchemaInfo{Elem: describe(*t.Element)}
	case t.Fields != nil:
		// The bridge sees an object as a collection of one, except where it is an element itself.
		return &tfbridge.SchemaInfo{Fields: describeFields(t.Fields), Elem: &tfbridge.SchemaInfo{Fields: describeFields(t.Fields)}}
	}
	return &tfbridge.SchemaInfo{}
}
