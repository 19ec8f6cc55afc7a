//go:build bridge && framework

package main

import (
	"context"

	pf "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/pf/tfbridge"
	"github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfbridge"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"

	"samestate.test/hosts/framework"
	"samestate.test/hosts/sim"
)

func init() {
	serveFramework = func(spec sim.Spec, info tfbridge.ProviderInfo) (pulumirpc.ResourceProviderServer, error) {
		info.P = pf.ShimProvider(framework.Provider(spec))
		info.MetadataInfo = tfbridge.NewProviderMetadata(nil)
		return pf.NewProviderServer(context.Background(), nil, info, pf.ProviderMetadata{PackageSchema: []byte(spec.Package)})
	}
}
