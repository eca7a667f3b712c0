package nodejob

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// The keys of a Job's Secret.
const (
	caKey         = "ca.pem"
	usernameKey   = "username"
	passwordKey   = "password"
	curlConfigKey = "curlrc"
	filePrefix    = "file-"
)

// Mirror says how to reach an isotool serve, from here and from the nodes.
type Mirror struct {
	// URL may hold credentials, which then take the place of Username and Password.
	URL string
	// CAFile names a file of authorities to trust besides the system's.
	CAFile             string
	Username, Password string
}

// Client returns a client of the mirror.
func (m Mirror) Client() (*repo.Client, error) {
	if _, err := repo.NewClient(m.URL, http.DefaultClient); err != nil {
		return nil, err
	}
	httpClient, err := m.HTTPClient()
	if err != nil {
		return nil, err
	}
	return repo.NewClient(m.address(), httpClient)
}

// HTTPClient returns a client that trusts the mirror, and gives the credentials to no other server.
func (m Mirror) HTTPClient() (*http.Client, error) {
	options := httpio.ClientOptions{CAFile: m.CAFile, Origin: m.address()}
	options.Username, options.Password = m.Credentials()
	return httpio.NewClient(options)
}

// FindRelease returns the release's index among those that a mirror serves, or -1.
func FindRelease(status api.Status, release api.Release) int {
	return slices.IndexFunc(status.Releases, func(served api.ServedRelease) bool {
		return served.Version == release.Version() && served.Architecture == release.Architecture && served.Kind == release.Kind
	})
}

// At addresses one release by its own path. A mirror's root is whatever is newest, so a restart
// with another ISO would change what the nodes work on, past every check.
func (m Mirror) At(release api.ServedRelease) Mirror {
	m.Username, m.Password = m.Credentials()
	m.URL = strings.TrimSuffix(m.address(), release.Prefix) + release.Prefix
	return m
}

// address is the mirror's base URL without anything that could be secret.
func (m Mirror) address() string {
	parsed, err := url.Parse(m.URL)
	if err != nil {
		return ""
	}
	base := strings.TrimSuffix(strings.TrimRight(parsed.Path, "/"), repo.FilesPrefix)
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: base}).String()
}

// Credentials returns those in the URL, or else those in the fields.
func (m Mirror) Credentials() (username, password string) {
	if parsed, err := url.Parse(m.URL); err == nil && parsed.User != nil {
		password, _ = parsed.User.Password()
		return parsed.User.Username(), password
	}
	return m.Username, m.Password
}

// secretData returns what a node needs in order to be let in by the mirror, and to trust it.
func (m Mirror) secretData() (map[string][]byte, error) {
	data := map[string][]byte{}
	if m.CAFile != "" {
		certificates, err := httpio.ReadCAFile(m.CAFile)
		if err != nil {
			return nil, err
		}
		data[caKey] = certificates
	}
	if username, password := m.Credentials(); username != "" {
		data[usernameKey], data[passwordKey] = []byte(username), []byte(password)
		// curl reads the credentials from a file, since every user of a host can read command lines.
		request := http.Request{Header: http.Header{}}
		request.SetBasicAuth(username, password)
		data[curlConfigKey] = fmt.Appendf(nil, "header = \"Authorization: %s\"\n", request.Header.Get("Authorization"))
	}
	return data, nil
}

// program is a build of isotool on the mirror.
type program struct {
	url    string
	digest digest.Digest
	// dynamic says that it needs the libraries of the machine that built it.
	dynamic bool
}

// programs returns the mirror's builds for Linux, by architecture.
func (m Mirror) programs(ctx context.Context) (map[string]program, error) {
	client, err := m.Client()
	if err != nil {
		return nil, err
	}
	listed, err := client.Programs(ctx)
	if status, refused := errors.AsType[*repo.StatusError](err); refused && status.Code == http.StatusNotFound {
		return nil, fmt.Errorf("%s does not serve the program that the nodes must run; serve the release with the isotool that came with this program", client.URL())
	}
	if err != nil {
		return nil, err
	}
	programs := map[string]program{}
	for _, build := range listed.Programs {
		if build.OS == "linux" && build.Digest.Validate() == nil && build.Digest.Algorithm() == digest.SHA256 {
			programs[build.Architecture] = program{url: m.address() + path.Clean("/"+build.Path), digest: build.Digest, dynamic: build.Dynamic}
		}
	}
	return programs, nil
}
