//go:build cluster

package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
)

const (
	serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"
	// The real scripts also try a download 100 times, but wait 5 or 10 s between tries.
	downloadTries = 100
	retryInterval = time.Second
)

// kubernetes does what the scripts do with kubectl: a GET, or a merge patch when one is given.
func kubernetes(path, patch string, answer any) error {
	if patch == "" {
		return call(http.MethodGet, path, "", "", answer)
	}
	return call(http.MethodPatch, path, "application/merge-patch+json", patch, answer)
}

func create(path, object string) error {
	return call(http.MethodPost, path, "application/json", object, nil)
}

func call(method, path, contentType, content string, answer any) error {
	token, err := os.ReadFile(serviceAccount + "token")
	if err != nil {
		return err
	}
	authority, err := os.ReadFile(serviceAccount + "ca.crt")
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)

	request, err := http.NewRequest(method, "https://"+os.Getenv("KUBERNETES_SERVICE_HOST")+path, strings.NewReader(content))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	request.Header.Set("Content-Type", contentType)
	body, err := send(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}, request)
	if err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(body, answer)
}

// curl fetches a whole file, with no Range.
func curl(url string) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return send(&http.Transport{DisableCompression: true}, request)
}

func download(url string) (body []byte, err error) {
	for range downloadTries {
		if body, err = curl(url); err == nil {
			break
		}
		log.Print(err)
		time.Sleep(retryInterval)
	}
	return body, err
}

func send(transport *http.Transport, request *http.Request) ([]byte, error) {
	defer transport.CloseIdleConnections()
	response, err := (&http.Client{Transport: transport, Timeout: 30 * time.Second}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	log.Printf("%s %s: %s, %d bytes", request.Method, request.URL, response.Status, len(body))
	if response.StatusCode >= http.StatusBadRequest {
		return nil, fmt.Errorf("%s %s: %s: %s", request.Method, request.URL, response.Status, body)
	}
	return body, err
}

// waitFor retries without end, as the scripts do.
func waitFor(step func() error) {
	for err := step(); err != nil; err = step() {
		log.Print("waiting: ", err)
		time.Sleep(retryInterval)
	}
}
