//go:build integration

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestTheLargestDumpIsCheckedUnderAMemoryCap(t *testing.T) {
	// Many short fields cost the most memory for their text, as a pod's managedFields do.
	for format, list := range map[string]struct{ head, item, separator, tail string }{
		"yaml": {
			"apiVersion: v1\nitems:\n",
			"- kind: Pod\n  metadata:\n    name: pod-%d\n  spec:\n    containers:\n    - image: alpine:3\n      env:\n" +
				strings.Repeat("      - name: LEVEL\n        value: debug\n", 200),
			"", "kind: List\n",
		},
		"json": {
			`{"apiVersion": "v1", "items": [`,
			`{"kind": "Pod", "metadata": {"name": "pod-%d"}, "spec": {"containers": [{"image": "alpine:3", "env": [` +
				strings.Repeat(`{"name": "LEVEL", "value": "debug"},`, 200) + "{}]}]}}\n",
			",", `], "kind": "List"}`,
		},
	} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			var dump strings.Builder
			dump.WriteString(list.head)
			for i := 0; dump.Len() < 63<<20; i++ {
				fmt.Fprintf(&dump, list.item+list.separator, i)
			}
			fmt.Fprintf(&dump, strings.Replace(list.item, "alpine:3", "rancher/shell:v0.5.0", 1)+list.tail, -1)
			cmd := capped("check", repotest.SampleISO(), "--workloads", "-", "--cache-dir", t.TempDir())
			cmd.Stdin = strings.NewReader(dump.String())
			output, err := cmd.CombinedOutput()
			require.NoError(t, err, "%.500s", output)
			assert.Contains(t, string(output), "The workloads name 2 images; 0 missing.")
		})
	}
}
