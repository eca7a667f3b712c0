//go:build !linux

package sendfile

import "net/http"

func cork(*http.Request) (uncork func()) { return func() {} }
