package harvester_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

// pagedReader serves a list in pages, which the fake client does not do.
type pagedReader struct {
	client.Reader
	total, requests int
	// laterPages is the error of every page after the first.
	laterPages error
}

func (r *pagedReader) List(_ context.Context, list client.ObjectList, with ...client.ListOption) error {
	r.requests++
	options := new(client.ListOptions).ApplyOptions(with)
	start, _ := strconv.Atoi(options.Continue) // The first request has no token, which gives 0.
	if start > 0 && r.laterPages != nil {
		return r.laterPages
	}
	end := min(start+int(options.Limit), r.total)
	page := list.(*unstructured.UnstructuredList)
	for i := start; i < end; i++ {
		page.Items = append(page.Items, *harvester.Volumes.Named(fmt.Sprint("pvc-", i)))
	}
	if start < end && end < r.total {
		page.SetContinue(strconv.Itoa(end))
	}
	return nil
}

func TestListReadsEveryPage(t *testing.T) {
	reader := &pagedReader{total: 501}
	volumes, err := harvester.Volumes.List(t.Context(), reader)
	require.NoError(t, err)
	require.Len(t, volumes, 501)
	assert.Equal(t, "pvc-500", volumes[500].Name)
	assert.Equal(t, 3, reader.requests)
}

func TestListFailsIfALaterPageDoes(t *testing.T) {
	reader := &pagedReader{total: 501, laterPages: errors.New("the token has expired")}
	volumes, err := harvester.Volumes.List(t.Context(), reader)
	assert.EqualError(t, err, "list Volume objects: the token has expired")
	assert.Empty(t, volumes)
}

func TestOnlyListStrictReportsAMissingKind(t *testing.T) {
	reader := fakecluster.Failing(fakecluster.New(t), "Volume", &meta.NoKindMatchError{})
	_, err := harvester.Volumes.List(t.Context(), reader)
	assert.NoError(t, err)
	_, err = harvester.Volumes.ListStrict(t.Context(), reader)
	assert.ErrorIs(t, err, harvester.ErrNotInstalled)
}
