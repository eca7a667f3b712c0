package settings

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
)

const harvesterChart = "harvester"

// updateMethodsPath is a path in the values of the harvester chart.
var updateMethodsPath = []string{"kubevirt", "spec", "workloadUpdateStrategy", "workloadUpdateMethods"}

// StopWorkloadUpdates keeps the KubeVirt upgrade from migrating every VM at once. It returns nil once
// Fleet has deployed the change, because a script that pauses the chart sooner leaves Helm's upgrade pending.
func (o Overrides) StopWorkloadUpdates(ctx context.Context) error {
	chart, err := harvester.ManagedCharts.Find(ctx, o.Client, harvesterChart)
	if err != nil || chart == nil {
		return err
	}
	current, err := updateMethodsOf(chart)
	if err != nil {
		return err
	}
	checkpoint := &o.State.Checkpoint
	if current != updateMethods.duringUpgrade {
		checkpoint.ChartGeneration = chart.Status.ObservedGeneration
		if err := o.State.SaveMetadata(ctx); err != nil {
			return err
		}
		if err := o.override(ctx, updateMethods, current); err != nil {
			return err
		}
	}
	switch status := chart.Status; {
	case checkpoint.ChartGeneration == 0 || chart.Spec.Paused:
		// The plan has changed nothing, or Fleet is not deploying this chart.
	case status.ObservedGeneration <= checkpoint.ChartGeneration:
		return planstate.WaitFor("Fleet to take up the change to the ManagedChart %s", chart.Key())
	case status.Summary.Ready == 0 || status.Unavailable > 0:
		return planstate.WaitFor("Fleet to finish deploying the ManagedChart %s", chart.Key())
	}
	checkpoint.ChartGeneration = 0
	return o.State.SaveMetadata(ctx)
}

// UpdateMethods returns KubeVirt's workloadUpdateMethods in the harvester chart, as JSON. It returns
// null if the chart sets none, and "" if there is no chart.
func UpdateMethods(ctx context.Context, reader client.Reader) (string, error) {
	chart, err := harvester.ManagedCharts.Find(ctx, reader, harvesterChart)
	if err != nil || chart == nil {
		return "", err
	}
	return updateMethodsOf(chart)
}

func updateMethodsOf(chart *harvester.ManagedChart) (string, error) {
	methods, _, _ := unstructured.NestedFieldNoCopy(chart.Spec.Values, updateMethodsPath...)
	encoded, err := json.Marshal(methods)
	return string(encoded), err
}

// writeUpdateMethods removes the field if it is given null.
func writeUpdateMethods(ctx context.Context, writer client.Writer, methods string) error {
	return harvester.ManagedCharts.Set(ctx, writer, harvesterChart, json.RawMessage(methods), append([]string{"spec", "values"}, updateMethodsPath...)...)
}
