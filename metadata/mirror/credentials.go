package mirror

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// CredentialsCommand prints the Secret in which Harvester keeps the Setting's passwords. Its
// namespace is harvester-system, or cattle-system in older releases.
const CredentialsCommand = "kubectl get secrets -A --field-selector metadata.name=harvester-containerd-registry -o yaml"

// Login is what a node presents to a registry.
type Login struct {
	Username, Password string
	// Auth is "username:password" in base64.
	Auth          string
	IdentityToken string
}

// Credentials holds each host's Login. An empty Login says that the host needs none.
type Credentials map[string]Login

// ParseCredentials reads the output of CredentialsCommand, that Secret alone, or a registries.yaml.
func ParseCredentials(source string) (Credentials, error) {
	root, err := parse(lineEnds.Replace(source))
	if err != nil {
		return nil, err
	}
	if root = root.snapshot(); root.has(field("kind")) {
		if root, err = fileInSecret(root); err != nil {
			return nil, err
		}
	}
	if !root.has(fileKeys.configs) {
		return nil, fmt.Errorf("it is not a registries.yaml with configs; give one, or the output of `%s`", CredentialsCommand)
	}
	credentials, configs := Credentials{}, root.mapping(fileKeys.configs)
	for _, host := range configs.hostnames() {
		// A misspelt key would read as a host that needs no password.
		config, auth := configs.mapping(host), configs.mapping(host, fileKeys.auth)
		strays := append(config.keysOtherThan(fileKeys.auth, fileKeys.tls), auth.keysOtherThan(fileKeys.username, fileKeys.password, fileKeys.auth, fileKeys.token)...)
		if len(strays) > 0 {
			return nil, fmt.Errorf("line %d: %s has an unknown key; write auth, and username and password below it", strays[0].Line, host)
		}
		login := fileKeys.login(auth)
		if (login.Username == "") != (login.Password == "") && login.Auth == "" && login.IdentityToken == "" {
			return nil, fmt.Errorf("line %d: %s has only half a login; give both username and password", auth.Line, host)
		}
		credentials[string(host)] = login
	}
	return credentials, root.err
}

// fileInSecret returns the registries.yaml in a Secret, or in the one of a list that Harvester reads.
func fileInSecret(secret tree) (tree, error) {
	items := secret.get(field("items"), yaml.SequenceNode).Content
	for _, node := range items {
		item := tree{node, secret.document}
		if len(items) == 1 || item.mapping(field("metadata")).scalar(field("namespace")) == "harvester-system" {
			secret = item
		}
	}
	content, err := base64.StdEncoding.DecodeString(secret.mapping(field("data")).scalar(field("registries.yaml")))
	if err != nil || len(content) == 0 {
		return secret, errors.New("it holds no Secret with a registries.yaml; give the output of `" + CredentialsCommand + "`")
	}
	file, err := parse(string(content))
	if err != nil {
		return file, fmt.Errorf("the Secret's registries.yaml: %w", err)
	}
	return file.snapshot(), nil
}

func (k keyNames) login(auth tree) Login {
	return Login{auth.scalar(k.username), auth.scalar(k.password), auth.scalar(k.auth), auth.scalar(k.token)}
}

// restoreCredentials fills in the logins that Harvester has moved from the Setting to its Secret.
// When the mirrors change, Harvester overwrites that Secret with what the Setting then holds.
func (g merger) restoreCredentials() {
	configs := g.before.mapping(g.keys.configs)
	for _, host := range configs.hostnames() {
		if g.keys.login(configs.mapping(host, g.keys.auth)) != (Login{}) || g.Username != "" && string(host) == g.server.Host {
			continue
		}
		login, known := g.Credentials[string(host)]
		if !known {
			g.config.HiddenCredentials = append(g.config.HiddenCredentials, string(host))
		}
		if login == (Login{}) {
			continue
		}
		auth := g.root.edit(g.keys.configs, host, g.keys.auth)
		for name, value := range map[field]string{g.keys.username: login.Username, g.keys.password: login.Password, g.keys.auth: login.Auth, g.keys.token: login.IdentityToken} {
			if value != "" {
				auth.set(name, text(value))
			}
		}
		g.changed("%s: its hidden credentials are given again", host)
		g.warn("The output holds the credentials of %s; keep it as you would a password.", host)
	}
	if hidden := g.config.HiddenCredentials; len(hidden) > 0 {
		g.warn("Harvester hides passwords from this Setting, and applying changed mirrors erases those that are not given again. "+
			"This output has none for: %s.", strings.Join(hidden, ", "))
	}
}
