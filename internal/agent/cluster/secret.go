package cluster

import (
	"context"
	"io"

	"k8s.io/client-go/rest"
)

// Secret returns the value that an ID in a component's secrets stands for. It
// makes one attempt, and returns the API's errors as they are: NotFound if the
// node's served config does not use the ID or its value is lost, and Forbidden if
// the credentials do not name the node or lack the permission.
func (c *Client) Secret(ctx context.Context, id string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var value []byte
	err := c.api.do(func(api rest.Interface) error {
		// Unlike Do, Stream does not log the body at any verbosity.
		body, err := api.Get().Resource(resource).Name(c.nodeName).SubResource("secrets", id).Stream(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
		value, err = io.ReadAll(body)
		return err
	})
	if err != nil {
		return nil, err
	}
	return value, nil
}
