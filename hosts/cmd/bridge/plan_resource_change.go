//go:build bridge && planresourcechange

package main

import (
	shim "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfshim"
	shimv2 "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfshim/sdk-v2"

	"samestate.test/hosts/sdkv2"
	"samestate.test/hosts/sim"
)

func init() {
	shimOptions["WithPlanResourceChange"] = func(spec sim.Spec) shim.Provider {
		return shimv2.NewProvider(sdkv2.Provider(spec), shimv2.WithPlanResourceChange(func(string) bool { return true }))
	}
}
