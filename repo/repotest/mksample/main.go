// Command mksample writes the sample ISO in testdata again. It needs xorriso.
package main

import (
	"log"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func main() {
	_, release := repotest.Sample()
	if err := release.WriteISO(repotest.SampleISO()); err != nil {
		log.Fatal(err)
	}
}
