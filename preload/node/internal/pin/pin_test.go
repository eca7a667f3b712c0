package pin

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReleaseUndoesAddAndKeepsOtherPins(t *testing.T) {
	for name, before := range map[string]map[string]string{
		"not pinned":        {},
		"pinned by RKE2":    {criLabel: pinned, rke2Label: pinned},
		"pinned by someone": {criLabel: pinned},
	} {
		labels := maps.Clone(before)
		maps.Copy(labels, Add(labels))
		assert.Equal(t, pinned, labels[criLabel], name)
		assert.Equal(t, len(before) > 0, ByOthers(labels), name)
		assert.Empty(t, Add(labels), name)

		maps.Copy(labels, Release(labels))
		maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
		assert.Equal(t, before, labels, name)
	}
}
