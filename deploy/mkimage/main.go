// Command mkimage turns the programs in DIST/build/linux-ARCH into an image archive for each
// architecture, and can push them under one name. `make image` runs it.
package main

import (
	"flag"
	"fmt"
	"log"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/internal/image"
)

func main() {
	dist := flag.String("dist", "dist", "folder that holds build/ and takes the archives")
	reference := flag.String("name", "", "the image's name and tag")
	version := flag.String("version", "dev", "the programs' version")
	push := flag.Bool("push", false, "also push to the registry in -name")
	flag.Parse()
	log.SetFlags(0)
	log.SetPrefix("mkimage: ")
	if flag.NArg() == 0 {
		log.Fatal("name at least one architecture, such as amd64")
	}

	var images []v1.Image
	for _, architecture := range flag.Args() {
		built, err := image.Build(filepath.Join(*dist, "build", "linux-"+architecture), architecture, *version)
		if err != nil {
			log.Fatal(err)
		}
		path := filepath.Join(*dist, "upgrade-repo-image-"+architecture+".tar")
		if err := image.Save(path, *reference, built); err != nil {
			log.Fatal(err)
		}
		fmt.Println(path)
		images = append(images, built)
	}
	if *push {
		if err := image.Push(*reference, images...); err != nil {
			log.Fatal(err)
		}
	}
}
