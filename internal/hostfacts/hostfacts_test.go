package hostfacts

import (
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func host(t *testing.T, files map[string]string) Facts {
	root := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(root+name), 0o700))
		require.NoError(t, os.WriteFile(root+name, []byte(content), 0o600))
	}
	return Read(root)
}

func TestManagementInterface(t *testing.T) {
	for config, want := range map[string]Management{
		"install: {managementinterface: {method: dhcp}}":                    ManagementCurrent,
		"\ufeffinstall:\r\n  management_interface:\r\n    method: dhcp\r\n": ManagementCurrent,
		"install: {networks: null, managementinterface: {method: dhcp}}":    ManagementCurrent,
		"install: {networks: {harvester-mgmt: {method: dhcp}}}":             ManagementOld,
		"install: {managementinterface: }":                                  ManagementMissing,
		"":                                                                  ManagementMissing,
		"install: hush":                                                     ManagementInvalid,
		"token: hush\n\tinstall: [":                                         ManagementInvalid,
	} {
		facts := host(t, map[string]string{InstallConfig: config})
		assert.Equal(t, Network{Management: want}, facts.Network, config)
		encoded, err := json.Marshal(facts)
		require.NoError(t, err)
		assert.NotContains(t, string(encoded), "hush")
	}
}

func TestCustomConfig(t *testing.T) {
	assert.Equal(t, Network{Management: ManagementNoFile}, host(t, nil).Network)
	assert.Equal(t, OldCustomConfig, host(t, map[string]string{OldCustomConfig: ""}).Network.CustomConfig)
	assert.Equal(t, CustomConfig, host(t, map[string]string{OldCustomConfig: "", CustomConfig: ""}).Network.CustomConfig)
}

func TestCertificates(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	valid := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	assert.Equal(t, Certificates{Files: []Certificate{
		{Path: CertificateDir + "/cut.crt"},
		{Path: CertificateDir + "/etcd/peer.crt", NotAfter: server.Certificate().NotAfter},
	}}, host(t, map[string]string{
		CertificateDir + "/etcd/peer.crt": valid, CertificateDir + "/cut.crt": valid[:100], CertificateDir + "/peer.key": "key",
	}).Certificates)
	assert.Equal(t, Certificates{Files: []Certificate{}}, host(t, nil).Certificates)
}

func TestWhatCannotBeReadIsAnError(t *testing.T) {
	facts := host(t, map[string]string{InstallConfig + "/a-folder": "", CertificateDir: "a file"})
	assert.NotEmpty(t, facts.Network.Error)
	assert.Contains(t, facts.State.Error, "cos-state")
	assert.NotEmpty(t, facts.Certificates.Error)
	assert.Positive(t, host(t, map[string]string{StateMount + "/active.img": ""}).State.Bytes)
}
