//go:build integration

package orchestrator_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const everyField = planKind + `metadata: {name: up}
spec:
  {version: v1.8.0, image: mine, upgrade: dev, force: false, restoreVM: true, imagePreloadOption: {concurrency: -1}, nodeUpgradeOption: {pauseNodes: [a, b]}}
status:
  conditions: [{type: Available, status: "True", reason: Executable, message: text, observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}]
  currentPhase: Initializing
  phaseTransitionTimestamps: [{phase: Initializing, phaseTransitionTimestamp: "2026-01-01T00:00:00Z"}]
  isoImageID: mine
  nodeUpgradeStatuses: {a: {state: UpgradePaused, reason: AdministrativelyPaused, message: text}}
  previousVersion: v1.7.1
  provisionGeneration: 0
  releaseMetadata: {harvester: a, harvesterChart: b, os: c, kubernetes: d, rancher: e, monitoringChart: f, minUpgradableVersion: g}
  singleNode: a
  version: {isoURL: url, isoChecksum: sum}`

func TestCRDAndTypesKeepEveryField(t *testing.T) {
	s := newScene(t, 1)
	s.Apply(everyField)
	plan := s.Await("up", func(upgradeplan.Status) bool { return true }).DeepCopy()
	for part, typed := range map[string]any{"spec": plan.Spec, "status": plan.Status} {
		want, err := json.Marshal(s.Object(everyField).Object[part])
		require.NoError(t, err)
		assert.JSONEq(t, string(want), s.Field(everyField, part))
		got, err := json.Marshal(typed)
		require.NoError(t, err)
		assert.JSONEq(t, string(want), string(got))
	}
}

func TestCRDRules(t *testing.T) {
	s := newScene(t, 1)
	for spec, refusal := range map[string]string{
		"{}":            "set spec.version or spec.image",
		`{version: ""}`: "at least 1 chars",
		"{image: a, nodeUpgradeOption: {pauseNodes: [a, a]}}": "Duplicate",
		`{image: a, nodeUpgradeOption: {pauseNodes: [""]}}`:   "at least 1 chars",
	} {
		_, err := s.tryCreate(planKind + "metadata: {name: up}\nspec: " + spec)
		assert.ErrorContains(t, err, refusal)
	}
	s.Apply("%s\n---\n%s\n---\n%s", planManifest("all", "", "version: a, image: a, upgrade: a"), planManifest("version", "", "version: a"), planManifest("image", "", "image: a"))
	change := func(plan, field, value string) error {
		patch := client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"`+field+`":`+value+`}}`))
		return s.Client.Patch(context.Background(), s.Object(planKind+"metadata: {name: "+plan+"}"), patch)
	}
	for field, lacking := range map[string]string{"version": "image", "image": "version", "upgrade": "version"} {
		assert.ErrorContains(t, change("all", field, `"b"`), "spec."+field+" is immutable")
		assert.ErrorContains(t, change("all", field, "null"), "spec."+field+" is immutable")
		assert.ErrorContains(t, change(lacking, field, `"a"`), "spec."+field+" is immutable")
	}
	assert.NoError(t, change("all", "force", "true"))
}

// Equal schemas accept and keep the same objects. The CEL rules are written differently,
// and TestCRDRules holds ours to the same behaviour.
func TestCRDEqualsUpstreamApartFromDescriptionsAndRules(t *testing.T) {
	upstream := testkit.UpstreamDataOrSkip(t, "crds")
	read := func(path string) apiextensionsv1.CustomResourceDefinitionSpec {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		var crd apiextensionsv1.CustomResourceDefinition
		require.NoError(t, yaml.UnmarshalStrict(text, &crd))
		dropDescriptionsAndRules(crd.Spec.Versions[0].Schema.OpenAPIV3Schema)
		return crd.Spec
	}
	assert.Equal(t, read(filepath.Join(upstream, "management.harvesterhci.io_upgradeplans.yaml")), read(testkit.Path("deploy/chart/crds/upgradeplans.yaml")))
}

func dropDescriptionsAndRules(schema *apiextensionsv1.JSONSchemaProps) {
	schema.Description = ""
	clear(schema.XValidations)
	for name, property := range schema.Properties {
		dropDescriptionsAndRules(&property)
		schema.Properties[name] = property
	}
	if schema.Items != nil {
		dropDescriptionsAndRules(schema.Items.Schema)
	}
	if schema.AdditionalProperties != nil {
		dropDescriptionsAndRules(schema.AdditionalProperties.Schema)
	}
}
