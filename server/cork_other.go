//go:build !linux

package server

import "net/http"

func cork(*http.Request) (uncork func()) { return func() {} }
