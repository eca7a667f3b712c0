package isotool_test

import (
	"context"
	"fmt"
	"io/fs"
	"log"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

func ExampleOpen() {
	source, err := isotool.Open(context.Background(), "../testdata/sample/harvester-v1.8.0-amd64.iso", isotool.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer source.Close()

	archives, err := fs.Glob(source, "bundle/harvester/images/*harvester*.tar.zst")
	fmt.Println(archives, err)
	// Output: [bundle/harvester/images/harvester-images-v1.8.0.tar.zst] <nil>
}
