// Package keep reads the names of the images that a cleanup must keep, as crictl, ctr and pods
// spell them, and finds the names that look like a slip. Where a spelling can mean two images,
// it means both.
package keep

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

var (
	hexWord = regexp.MustCompile(`^[0-9a-f]{1,64}$`)
	// crictl cuts IDs and digests short, so any prefix of some length is taken. The pattern is
	// slow to compile, and most verbs never use it.
	digestForm = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:sha256:[0-9a-f]{4,64}|sha384:[0-9a-f]{4,96}|sha512:[0-9a-f]{4,128})$`)
	})
)

// Name is one entry of a keep list. It keeps whatever any of its parts matches.
type Name struct {
	// Text is the normal form, which Parse reads as the same Name.
	Text string
	// Repository includes the host. With no Tag and no Digest it stands for all its tags.
	Repository, Tag string
	// Digest is the start of an image's ID, or of the digest of its manifest or index.
	Digest string
	// allTags is also set for a word such as "cafe", which can be a repository or an ID.
	allTags bool
}

// Parse reads a name in any spelling.
func Parse(text string) (Name, error) {
	text = strings.TrimSpace(text)
	// A pod's status puts these before an imageID.
	text = strings.TrimPrefix(strings.TrimPrefix(text, "docker-pullable://"), "docker://")
	if hexWord.MatchString(text) {
		return Name{Text: text, Repository: "docker.io/library/" + text, Digest: "sha256:" + text, allTags: true}, nil
	}
	if lower := strings.ToLower(text); strings.HasPrefix(lower, "sha256:") {
		return Name{Text: lower, Digest: lower}, checkDigest(lower)
	}
	named, digest, hasDigest := strings.Cut(text, "@")
	if rest, ok := strings.CutPrefix(named, "registry-1.docker.io/"); ok {
		named = "docker.io/" + rest
	}
	full, err := metadata.NormalizeName(named)
	if err != nil {
		return Name{}, err
	}
	name := Name{Text: full, Digest: strings.ToLower(digest)}
	name.Repository, name.Tag = metadata.SplitName(full)
	if _, tag := metadata.SplitName(named); tag == "" {
		name.Text, name.Tag, name.allTags = name.Repository, "", !hasDigest
	}
	if !hasDigest {
		return name, nil
	}
	name.Text += "@" + name.Digest
	return name, checkDigest(name.Digest)
}

func checkDigest(digest string) error {
	if !digestForm().MatchString(digest) {
		return fmt.Errorf("%.80q is not an image ID or a digest, which is sha256: and 4 to 64 hex digits", digest)
	}
	return nil
}

// matchesName reports whether the repository and tag fit a full image name.
func (n Name) matchesName(name string) bool {
	repository, tag := metadata.SplitName(name)
	return repository == n.Repository && (n.allTags || n.Tag != "" && n.Tag == tag)
}
