package isotool

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSHA512AcceptsEachLengthThatTheFileMayHaveHad(t *testing.T) {
	image := gunzip(t, "harvester.iso")
	padded := append(bytes.Clone(image), make([]byte, 1<<20)...)
	source := open(t, writeTemp(t, padded))
	require.Less(t, int(source.VolumeSize()), len(image), "the fixture is not rounded up")

	for _, length := range []int64{source.VolumeSize(), int64(len(image)), int64(len(padded))} {
		var hashed int64
		sum, err := source.SHA512(t.Context(), strings.ToUpper(sumOf(padded[:length])), func(n int64) { hashed += n })
		require.NoError(t, err)
		assert.Equal(t, Sum{sumOf(padded[:length]), length}, sum)
		assert.Equal(t, length, hashed)
	}

	sum, err := source.SHA512(t.Context(), "", nil)
	require.NoError(t, err)
	assert.Equal(t, Sum{sumOf(padded), int64(len(padded))}, sum)

	wrong := sumOf(padded[:len(image)+1])
	_, err = source.SHA512(t.Context(), wrong, nil)
	mismatch, ok := errors.AsType[*MismatchError](err)
	require.True(t, ok, err)
	unpadded := map[int64]string{source.VolumeSize(): sumOf(image[:source.VolumeSize()]), int64(len(image)): sumOf(image)}
	assert.Equal(t, MismatchError{source.Name(), wrong, sumOf(padded), int64(len(padded)), unpadded}, *mismatch)
}
