package servertest

import (
	"encoding/json"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// Pull fetches an image from the server with go-containerregistry.
func (r Running) Pull(image string) v1.Image {
	r.t.Helper()
	reference, err := name.ParseReference(r.Listener.Addr().String() + "/" + image)
	require.NoError(r.t, err)
	pulled, err := remote.Image(reference)
	require.NoError(r.t, err)
	return pulled
}

// ErrorCode returns the code of a registry error, and fails the test if the reply is not one.
func ErrorCode(t *testing.T, got Reply) string {
	t.Helper()
	var body struct {
		Errors []struct{ Code, Message string }
	}
	require.NoError(t, json.Unmarshal([]byte(got.Body), &body), got.Body)
	require.Len(t, body.Errors, 1)
	require.NotEmpty(t, body.Errors[0].Message)
	return body.Errors[0].Code
}

// RequireValid fails the test unless image has the ID and the layers of saved. validate.Image reads
// every layer as gzip, so other layers get only its fast check. They are then fetched,
// checked against their digests and decompressed here.
func RequireValid(t *testing.T, image v1.Image, saved repotest.Image, layerType types.MediaType) {
	t.Helper()
	if layerType == types.OCILayer {
		require.NoError(t, validate.Image(image))
	} else {
		require.NoError(t, validate.Image(image, validate.Fast))
	}
	id, err := image.ConfigName()
	require.NoError(t, err)
	require.Equal(t, saved.ID().String(), id.String())
	layers, err := image.Layers()
	require.NoError(t, err)
	require.Len(t, layers, len(saved.Layers))
	for i, layer := range layers {
		mediaType, err := layer.MediaType()
		require.NoError(t, err)
		require.Equal(t, layerType, mediaType)
		plain, err := layer.Uncompressed()
		require.NoError(t, err)
		diffID, err := digest.FromReader(plain)
		require.NoError(t, err)
		require.NoError(t, plain.Close())
		require.Equal(t, saved.Layers[i].DiffID(), diffID)
	}
}
