// Package framework is a provider on HashiCorp's Plugin Framework, written as a careful author
// would write it.
package framework

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"samestate.test/hosts/sim"
)

type simProvider struct{ spec sim.Spec }

// Provider serves the spec's resource types.
func Provider(spec sim.Spec) provider.Provider { return simProvider{spec} }

func (simProvider) Metadata(_ context.Context, _ provider.MetadataRequest, response *provider.MetadataResponse) {
	response.TypeName = "sim"
}

func (simProvider) Schema(context.Context, provider.SchemaRequest, *provider.SchemaResponse) {}

func (simProvider) Configure(context.Context, provider.ConfigureRequest, *provider.ConfigureResponse) {
}

func (simProvider) DataSources(context.Context) []func() datasource.DataSource { return nil }

func (p simProvider) Resources(context.Context) []func() resource.Resource {
	var resources []func() resource.Resource
	for name, described := range p.spec.Types {
		fields := sim.Fields{"id": {Type: sim.Type{Kind: "string"}, Mode: "computed"}}
		for name, field := range described.Attributes {
			fields[name] = field
		}
		one := &simResource{cloud: p.spec.Cloud, name: name, version: int64(described.Version), block: sim.Type{Kind: "block", Fields: fields}, nestedAttributes: described.NestedAttributes}
		resources = append(resources, func() resource.Resource { return one })
	}
	return resources
}
