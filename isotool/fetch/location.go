package fetch

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// FileName returns the file name in a path or URL, without the URL's query.
func FileName(location string) string {
	if u, err := url.Parse(location); err == nil && httpio.IsURL(location) {
		return path.Base(u.Path)
	}
	return filepath.Base(httpio.RedactURL(location))
}

// readDocument reads a small local file or URL. Of a local file it reads one byte more than
// metadata.MaxDocumentSize, so that the caller can refuse the file as too large.
func readDocument(ctx context.Context, client *http.Client, location string) ([]byte, error) {
	if httpio.IsURL(location) {
		return httpio.GetDocument(ctx, client, location, metadata.MaxDocumentSize)
	}
	file, err := os.Open(location)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, metadata.MaxDocumentSize+1))
}
