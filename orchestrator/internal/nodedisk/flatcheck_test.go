package nodedisk

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func hundredGiB(used int64) FileSystem {
	return FileSystem{Capacity: 100 << 30, Used: used << 30, Available: (100 - used) << 30}
}

func TestStagedBytesCountTwiceInTheFlatCheck(t *testing.T) {
	assert.Equal(t, FlatVerdict{Percent: 85}, PredictFlatCheck("v1.7.1", hundredGiB(72), 0), "exactly the threshold passes")
	assert.NotEmpty(t, PredictFlatCheck("v1.7.1", hundredGiB(72), 1).Refusal)
}

// In harvester/harvester's pkg/webhook/resources/upgrade/validator.go, the annotation is read from
// the Version at line 291 of v1.5.0, and from the Upgrade at line 290 of v1.5.1 and ever since.
func TestTheWayPastDependsOnTheRunningVersion(t *testing.T) {
	for running, want := range map[string]string{
		"v1.3.2": "no annotation", "v1.4.3": "no annotation", "v1.4-head": "no annotation",
		"v1.5.0-rc2": SkipAnnotation + `: "true"` + " on the Version", "v1.5.0": SkipAnnotation + `: "true"` + " on the Version",
		"v1.5.1": SkipAnnotation + `: "true"` + " on the Upgrade", "v1.10.0": SkipAnnotation + `: "true"` + " on the Upgrade",
		"master-head": SkipAnnotation + `: "true"` + " on the Upgrade",
	} {
		verdict := PredictFlatCheck(running, hundredGiB(70), 5<<30)
		assert.Contains(t, verdict.Refusal, "88.0% full", running)
		assert.Contains(t, verdict.WayPast, want, running)
		assert.Equal(t, want != "no annotation", verdict.Waivable, running)
	}
}

// The same file, lines 280-288 and 348 at v1.4.3.
func TestOldVersionsAlsoWant30GiBFree(t *testing.T) {
	assert.Empty(t, PredictFlatCheck("v1.4.3", hundredGiB(65), 5<<30).Refusal)
	assert.Empty(t, PredictFlatCheck("v1.5.0", hundredGiB(65), 6<<30).Refusal)
	verdict := PredictFlatCheck("v1.4.3", hundredGiB(65), 6<<30)
	assert.Equal(t, "would have 29 GiB free, and Harvester wants 30 GiB", verdict.Refusal)
	assert.Contains(t, verdict.WayPast, minFreeAnnotation+" on the Version")
}
