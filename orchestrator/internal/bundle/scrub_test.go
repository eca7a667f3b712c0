package bundle

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestScrub(t *testing.T) {
	var object map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(`
annotations: {objectset.rio.cattle.io/applied: H4sIAAAA, kubectl.kubernetes.io/last-applied-configuration: "{}", note: kept}
args: [serve, "https://ann:hunter2@mirror/a.iso", --token, hunter2, --listen, ":8080"]
env: [{name: S3_SECRET_KEY, value: hunter2}, {name: HTTP_PROXY, value: "http://ann:hunter2@proxy"}, {name: NODE, value: node1}]
volumes: [{secret: {secretName: tls}}]
automountServiceAccountToken: true
password: hunter2
`), &object))
	scrubbed, err := yaml.Marshal(scrub("", object))
	require.NoError(t, err)
	assert.YAMLEq(t, `
annotations: {objectset.rio.cattle.io/applied: REDACTED, kubectl.kubernetes.io/last-applied-configuration: REDACTED, note: kept}
args: [serve, "https://REDACTED@mirror/a.iso", --token, REDACTED, --listen, ":8080"]
env: [{name: S3_SECRET_KEY, value: REDACTED}, {name: HTTP_PROXY, value: "http://REDACTED@proxy"}, {name: NODE, value: node1}]
volumes: [{secret: {secretName: tls}}]
automountServiceAccountToken: true
password: REDACTED
`, string(scrubbed))
}
