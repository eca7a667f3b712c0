//go:build integration || bench || cluster

package standin

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Fleet stands in for the deployment of the ManagedChart harvester. Rancher copies the status of the
// chart's Bundle into it, so its observedGeneration counts the Bundle's changes and not its own.
type Fleet struct {
	Client client.Client
	// deployed is the spec that was last reported as ready.
	deployed string
}

// Step reports a changed chart as being applied, and on the next call as ready.
func (f *Fleet) Step(ctx context.Context) error {
	chart := Object(chartAPI, "ManagedChart", FleetNamespace, "harvester")
	if err := f.Client.Get(ctx, client.ObjectKeyFromObject(chart), chart); err != nil {
		return err
	}
	const status = `{"status":{"observedGeneration":%d,"unavailable":%d,"summary":{"desiredReady":1,"ready":%d}}}`
	generation, _, _ := unstructured.NestedInt64(chart.Object, "status", "observedGeneration")
	if unavailable, _, _ := unstructured.NestedInt64(chart.Object, "status", "unavailable"); unavailable > 0 {
		return f.Client.Patch(ctx, chart, MergePatch(fmt.Sprintf(status, generation, 0, 1)))
	}
	spec := fmt.Sprint(chart.Object["spec"])
	if spec == f.deployed {
		return nil
	}
	if err := f.Client.Patch(ctx, chart, MergePatch(fmt.Sprintf(status, generation+1, 1, 0))); err != nil {
		return err
	}
	f.deployed = spec
	return nil
}
