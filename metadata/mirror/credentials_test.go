package mirror

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin/registries"
)

func TestHiddenPasswordsAreNamed(t *testing.T) {
	withLogin := site
	withLogin.Username, withLogin.Password = "me", "pw"
	for existing, hidden := range map[string][]string{
		testdata(t, "setting-auth-hidden.yaml"):                                   {"depot.site.example:5000"},
		`{"configs": {"a.test": {}, "b.test": {"auth": {"Username": ""}}}}`:       {"a.test", "b.test"},
		`{"Configs": {"a.test": {"Auth": {"IdentityToken": "t"}}}}`:               nil,
		`{"Configs": {"10.0.0.5:8080": {"Auth": null}, "a.test": {"TLS": null}}}`: {"a.test"},
	} {
		config := render(t, withLogin, Setting, existing)
		assert.Equal(t, hidden, config.HiddenCredentials)
		assert.Equal(t, hidden != nil, strings.Contains(strings.Join(config.Warnings, "\n"), "has none for: "+strings.Join(hidden, ", ")))
	}
}

func TestHiddenPasswordsAreGivenAgainFromTheSecret(t *testing.T) {
	var harvester registries.Harvester
	require.NoError(t, harvester.Apply(`{"Configs": {"a.test": {"Auth": {"Username": "007", "Password": "no: #\"ü"}}, "open.test": {"TLS": {}}}}`))
	want := harvester.OnNodes().Configs

	m, err := site, error(nil)
	m.Credentials, err = ParseCredentials(harvester.Secrets())
	require.NoError(t, err)
	config := render(t, m, Setting, harvester.Setting())
	assert.Empty(t, config.HiddenCredentials, "the Secret shows that open.test has no password")
	assert.Contains(t, config.Changes, "a.test: its hidden credentials are given again")
	require.NoError(t, harvester.ApplyManifest(config.Content))
	assert.Equal(t, want, harvester.OnNodes().Configs)

	_, err = m.Render(RegistriesYAML, "")
	assert.ErrorIs(t, err, ErrInvalid)
}

func TestCredentialsThatHarvesterWouldIgnoreAreNamed(t *testing.T) {
	m := site
	m.Username, m.Password = "me", "pw"
	const ignored = "only together with a change to the mirrors"
	assert.NotContains(t, strings.Join(render(t, m, Setting, existingValue).Warnings, ""), ignored)
	assert.Contains(t, strings.Join(render(t, m, Setting, render(t, site, Setting, existingValue).Content).Warnings, ""), ignored)
}

func TestParseCredentials(t *testing.T) {
	const file = "configs: {a.test: {auth: {username: me, password: 0123, identity_token: t}}}"
	secret := func(namespace, content string) string {
		return fmt.Sprintf(`{"kind": "Secret", "metadata": {"namespace": %q}, "data": {"registries.yaml": %q}}`, namespace, base64.StdEncoding.EncodeToString([]byte(content)))
	}
	for _, source := range []string{
		file,
		secret("cattle-system", file),
		"kind: List\nitems: [" + secret("cattle-system", file) + "]",
		"kind: List\nitems: [" + secret("harvester-system", file) + ", " + secret("cattle-system", "configs: {}") + "]",
	} {
		credentials, err := ParseCredentials(source)
		require.NoError(t, err)
		assert.Equal(t, Credentials{"a.test": {Username: "me", Password: "0123", IdentityToken: "t"}}, credentials)
	}
	for source, says := range map[string]string{
		"":                                     "not a registries.yaml with configs",
		testdata(t, "kubectl-error.txt"):       "not a registries.yaml with configs",
		"configs: {a: {auth: {password: pw}}}": "line 1: a has only half a login",
		"kind: List\nitems: []":                "holds no Secret",
		secret("harvester-system", ""):         "holds no Secret",
		"configs: {a.test: {password: pw}}":    "line 1: a.test has an unknown key",
	} {
		_, err := ParseCredentials(source)
		assert.ErrorContains(t, err, says)
	}
}
