package record

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEndsCutBetweenLinesOrWords(t *testing.T) {
	for _, c := range []struct{ log, want string }{
		{"", ""},
		{strings.Repeat("x", 40), strings.Repeat("x", 40)},
		{"first\n" + strings.Repeat("a line of the middle part\n", 50) + "the cause\n", "first\n" + cutMark + "the cause\n"},
		{"get " + strings.Repeat("https://ann:hunter2@mirror/a.iso ", 50) + "failed", "get " + cutMark + "failed"},
		{strings.Repeat("x", 41), cutMark},
	} {
		for _, chunk := range []int{1, 7, 4096} {
			kept := ends{limit: 40}
			_, err := io.CopyBuffer(&kept, io.LimitReader(strings.NewReader(c.log), 1<<20), make([]byte, chunk))
			require.NoError(t, err)
			assert.Equal(t, c.want, string(kept.bytes()))
			assert.LessOrEqual(t, len(kept.tail), kept.limit)
		}
	}
}

func TestALogThatDoesNotCompressLosesOnlyItsMiddle(t *testing.T) {
	text := []byte("the settings\n")
	for len(text) < 2<<20 {
		text = append(text, rand.Text()+"\n"...)
	}
	text = append(text, "the cause\n"...)

	packed, log := packLog(PodLog{Text: text, Bytes: int64(len(text))})
	assert.Equal(t, Log{State: LogCut, Bytes: int64(len(text)), StoredBytes: len(packed)}, log)
	assert.LessOrEqual(t, len(packed), maxStoredLogBytes)
	assert.Greater(t, len(packed), maxStoredLogBytes*3/4)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	kept, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.True(t, bytes.HasPrefix(kept, []byte("the settings\n")) && bytes.HasSuffix(kept, []byte("the cause\n")))
	assert.Equal(t, 1, bytes.Count(kept, []byte(cutMark)))
}

func TestEachJobKeepsItsLastLogLongest(t *testing.T) {
	const quarter = maxStoredPlanBytes / 4
	var record Record
	for i, job := range []string{"a", "b", "b", "c"} {
		record.Attempts = append(record.Attempts, Attempt{Job: job, Pod: fmt.Sprint(job, i), Log: Log{State: LogWhole, StoredBytes: quarter}})
	}
	assert.Nil(t, record.logToDrop(0))
	var dropped []string
	for victim := record.logToDrop(2 * quarter); victim != nil; victim = record.logToDrop(2 * quarter) {
		dropped, victim.Log = append(dropped, victim.Pod), Log{State: LogDropped}
	}
	assert.Equal(t, []string{"b1", "a0"}, dropped)

	record.Attempts = nil
	for range maxStoredLogs {
		assert.Nil(t, record.logToDrop(1))
		record.Attempts = append(record.Attempts, Attempt{Log: Log{State: LogWhole, StoredBytes: 1}})
	}
	assert.NotNil(t, record.logToDrop(1), "the number of logs is limited too")
}

func TestTheLogOfAStoppedPodGivesWayToThatOfAFailure(t *testing.T) {
	var record Record
	for range maxStoredLogs {
		record.Attempts = append(record.Attempts, Attempt{Log: Log{State: LogWhole}})
	}
	stopped := Attempt{Stopped: true}
	require.NoError(t, record.storeLog(t.Context(), nil, &stopped, PodLog{Bytes: 1}), "nothing is written")
	assert.Equal(t, Log{State: LogDropped, Bytes: 1}, stopped.Log)

	record.Attempts[7].Stopped = true
	assert.Same(t, &record.Attempts[7], record.logToDrop(1))
}
