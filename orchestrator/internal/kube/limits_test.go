package kube

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
)

func TestName(t *testing.T) {
	a := func(n int) string { return strings.Repeat("a", n) }
	assert.Equal(t, "up-repo", Name("up", "repo"))
	assert.Equal(t, a(63), Name(a(63)))
	assert.Equal(t, a(57)+"-ffe05", Name(a(64)))
	assert.Equal(t, a(56)+"-ec85e3", Name(a(56)+"."+strings.Repeat("b", 20)))
}

func TestShortenKeepsBothEndsAndWholeCharacters(t *testing.T) {
	assert.Equal(t, "fits", Shorten("fits", 4))
	for limit := 30; limit < 40; limit++ {
		short := Shorten("cause "+strings.Repeat("€", 50)+" end", limit)
		assert.Regexp(t, `^cause €* \[\.\.\.\] €* end$`, short)
		assert.LessOrEqual(t, len(short), limit)
		assert.True(t, utf8.ValidString(short))
	}
}
