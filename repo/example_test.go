package repo_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

func ExampleCatalog_Image() {
	ctx := context.Background()
	source, err := isotool.Open(ctx, "../testdata/sample/harvester-v1.8.0-amd64.iso", isotool.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer source.Close()
	release, err := repo.ReadRelease(source)
	if err != nil {
		log.Fatal(err)
	}

	cacheDir, err := os.MkdirTemp("", "cache")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(cacheDir)
	indexer := repo.NewIndexer(cacheDir, nil)
	defer indexer.Close()

	image, err := indexer.Catalog(release).Image(ctx, "docker.io/rancher/shell:v0.5.0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(release.Version(), image.Platform, image.Layers[0].Blob.MediaType)
	// Output: v1.8.0 linux/amd64 application/vnd.oci.image.layer.v1.tar+zstd
}
