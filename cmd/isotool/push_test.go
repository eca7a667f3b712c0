package main

import (
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestPushNamesEachTagThatItMovedAndWhatTheTagHeld(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	site := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(site.Close)
	tag, err := name.NewTag(strings.TrimPrefix(site.URL, "http://") + "/library/alpine:3")
	require.NoError(t, err)
	theirs, err := random.Image(100, 1)
	require.NoError(t, err)
	require.NoError(t, remote.Write(tag, theirs))
	digest, err := theirs.Digest()
	require.NoError(t, err)

	args := []string{"push", repotest.SampleISO(), site.URL, "alpine", "rancher/shell", "--cache-dir", t.TempDir()}
	got := runIsotool(t, args...)
	require.Equal(t, 0, got.code, got.stderr)
	assert.Contains(t, got.stderr, tag.Name()+" held "+digest.String())
	assert.Equal(t, 1, strings.Count(got.stderr, " held "))

	again := runIsotool(t, args...)
	require.Equal(t, 0, again.code, again.stderr)
	assert.NotContains(t, again.stderr, " held ")
}
