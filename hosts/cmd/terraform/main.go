// Command terraform serves an SDK layer to Terraform and OpenTofu, on HashiCorp's own SDKs.
package main

import (
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5/tf5server"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
	"google.golang.org/grpc"

	"samestate.test/hosts/framework"
	"samestate.test/hosts/sdkv2"
	"samestate.test/hosts/sim"
)

func main() {
	spec := sim.Load()
	sim.Serve(func(server *grpc.Server) error {
		if spec.Layer == "framework" {
			plugin := tf6server.GRPCProviderPlugin{Name: "sim", GRPCProvider: providerserver.NewProtocol6(framework.Provider(spec))}
			return plugin.GRPCServer(nil, server)
		}
		provider := sdkv2.Provider(spec)
		if err := provider.InternalValidate(); err != nil {
			return err
		}
		plugin := tf5server.GRPCProviderPlugin{Name: "sim", GRPCProvider: provider.GRPCProvider}
		return plugin.GRPCServer(nil, server)
	})
}
