// Package plugintesting is the other side of the throughput benchmark: one history, written as a
// provider's author would write it for terraform-plugin-testing.
package plugintesting

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
)

var lastID atomic.Int64

func create(_ context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
	data.SetId(strconv.FormatInt(lastID.Add(1), 10))
	return nil
}

func succeed(context.Context, *schema.ResourceData, any) diag.Diagnostics { return nil }

func serve() (tfprotov5.ProviderServer, error) {
	thing := &schema.Resource{
		Schema: map[string]*schema.Schema{
			"note": {Type: schema.TypeString, Optional: true},
			"zone": {Type: schema.TypeString, Optional: true, ForceNew: true},
		},
		CreateContext: create,
		ReadContext:   succeed,
		UpdateContext: succeed,
		DeleteContext: succeed,
	}
	provider := &schema.Provider{ResourcesMap: map[string]*schema.Resource{"sim_thing": thing}}
	return provider.GRPCProvider(), nil
}

func step(note, zone string) resource.TestStep {
	var config strings.Builder
	for _, name := range []string{"a", "b", "c"} {
		fmt.Fprintf(&config, "resource \"sim_thing\" %q {\n  note = %q\n  zone = %q\n}\n", name, note, zone)
	}
	return resource.TestStep{Config: config.String()}
}

// TestHistory creates, updates and replaces. The harness fails a step that does not converge.
func TestHistory(t *testing.T) {
	resource.UnitTest(t, resource.TestCase{
		ProtoV5ProviderFactories: map[string]func() (tfprotov5.ProviderServer, error){"sim": serve},
		Steps:                    []resource.TestStep{step("x", "x"), step("y", "x"), step("y", "y")},
	})
}
