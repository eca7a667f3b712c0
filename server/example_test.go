package server_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

func ExampleNew() {
	source, err := isotool.Open(context.Background(), "../testdata/sample/harvester-v1.8.0-amd64.iso", isotool.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer source.Close()
	release, err := repo.ReadRelease(source)
	if err != nil {
		log.Fatal(err)
	}
	handler, err := server.New(server.Config{Releases: []server.Release{{Release: release}}, LazyIndex: true})
	if err != nil {
		log.Fatal(err)
	}
	defer handler.Close()

	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/v2/rancher/shell/tags/list", nil))
	fmt.Print(answer.Body)
	// Output: {"name":"rancher/shell","tags":["v0.5.0"]}
}
