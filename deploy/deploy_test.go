//go:build integration

// Package deploy_test checks the chart, the manifests and the release files without a cluster.
package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
)

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := testkit.Output(exec.CommandContext(t.Context(), name, args...))
	require.NoError(t, err)
	return out
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

type object struct {
	Kind     string
	Metadata struct {
		Name, Namespace string
		Labels          map[string]string
	}
}

func objects(t *testing.T, manifest string) (found []object) {
	t.Helper()
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		var o object
		require.NoError(t, yaml.Unmarshal([]byte(document), &o))
		if o.Kind != "" {
			found = append(found, o)
		}
	}
	return found
}

func chartVersions(t *testing.T) (chart, app string) {
	t.Helper()
	var versions struct {
		Chart string `yaml:"version"`
		App   string `yaml:"appVersion"`
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, "chart/Chart.yaml")), &versions))
	return versions.Chart, versions.App
}

func TestInstallerMatchesTheChart(t *testing.T) {
	fresh := t.TempDir()
	run(t, "./generate.sh", fresh)
	for _, file := range []string{"install.yaml", "kustomization.yaml"} {
		assert.Equal(t, read(t, filepath.Join(fresh, file)), read(t, filepath.Join("install", file)), "run make manifests")
	}
	assert.ElementsMatch(t, objects(t, read(t, "install/install.yaml")), objects(t, run(t, "kubectl", "kustomize", "install")))
}

func TestManifestsNameTheChartsVersion(t *testing.T) {
	chart, app := chartVersions(t)
	for _, file := range []string{"repo.yaml", "nginx-patch.yaml", "bootstrap.yaml"} {
		tags := regexp.MustCompile(`/upgrade-repo:(\S+)`).FindAllStringSubmatch(read(t, "manifests/"+file), -1)
		require.NotEmpty(t, tags, file)
		for _, tag := range tags {
			assert.Equal(t, app, tag[1], file)
		}
	}
	assert.Contains(t, read(t, "manifests/addon.yaml"), "\n  version: "+chart+"\n")
}

func TestChartPassesLint(t *testing.T) {
	assert.Contains(t, run(t, "helm", "lint", "--strict", "chart", "--set", "serviceMonitor.enabled=true"), "0 chart(s) failed")
}

func TestChartRefusesWrongValues(t *testing.T) {
	for value, named := range map[string]string{"payload=ISO": "payload", "paylod=iso": "paylod", "podStartDeadline=10": "podStartDeadline"} {
		out, err := exec.Command("helm", "template", "chart", "--set", value).CombinedOutput()
		require.Error(t, err, value)
		assert.Contains(t, string(out), named)
	}
}

func TestServiceMonitorsAreOptional(t *testing.T) {
	monitors := func(flags ...string) (labels []map[string]string) {
		for _, o := range objects(t, run(t, "helm", append([]string{"template", "chart"}, flags...)...)) {
			if o.Kind == "ServiceMonitor" {
				labels = append(labels, o.Metadata.Labels)
			}
		}
		return labels
	}
	assert.Empty(t, monitors())
	enabled := monitors("--set", "serviceMonitor.enabled=true,serviceMonitor.labels.release=monitoring")
	require.Len(t, enabled, 2)
	for _, labels := range enabled {
		assert.Equal(t, "monitoring", labels["release"])
	}
}

func TestChartInAnotherNamespaceKeepsItsRolesApart(t *testing.T) {
	seen := map[string]bool{}
	for _, o := range objects(t, run(t, "helm", "template", "chart", "--namespace", "kube-system")) {
		key := o.Kind + " " + o.Metadata.Namespace + "/" + o.Metadata.Name
		assert.False(t, seen[key], key)
		seen[key] = true
	}
	assert.True(t, seen["Role harvester-system/upgrade-manager"])
	assert.True(t, seen["Deployment kube-system/upgrade-manager"])
}
