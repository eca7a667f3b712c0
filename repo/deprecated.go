package repo

import (
	"context"
	"encoding/json"
	"net/http"
)

// Post sends in to an API route as JSON, and decodes the answer into out.
//
// Deprecated: Send the request with net/http. The documents are in package api.
func (c *Client) Post(ctx context.Context, route string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	return c.call(ctx, http.MethodPost, route, body, out)
}
