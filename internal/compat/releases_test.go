package compat

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAMissingReleaseNamesTheNextStep(t *testing.T) {
	_, err := unpack(t.TempDir(), "de39877", t.TempDir())
	assert.ErrorContains(t, err, "de39877 cannot be read")
	assert.ErrorContains(t, err, "git fetch --unshallow")
}
