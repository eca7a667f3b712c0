package httpio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// GetDocument downloads a small file of at most limit bytes into memory, and refuses a web page.
// A nil client means that of NewClient with no options.
func GetDocument(ctx context.Context, client *http.Client, location string, limit int64) (data []byte, err error) {
	retrier := Retrier{Limits: ShortRetries()}
	err = retrier.Do(ctx, func() error {
		response, err := get(ctx, client, location, http.Header{})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return &StatusError{response.StatusCode}
		}
		if data, err = io.ReadAll(io.LimitReader(response.Body, limit+1)); int64(len(data)) > limit {
			return Permanent(fmt.Errorf("it has more than %d bytes; check the URL", limit))
		}
		if err == nil && strings.HasPrefix(http.DetectContentType(data), "text/html") {
			return Permanent(errors.New("it is a web page, perhaps a login page; check the URL and credentials"))
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", RedactURL(location), err)
	}
	return data, nil
}
