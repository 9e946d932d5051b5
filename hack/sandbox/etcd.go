package sandbox

import (
	"context"
	"fmt"
	"net/url"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
)

func (s *Sandbox) startEtcd(ctx context.Context) error {
	var urls [2][]url.URL
	for i := range urls {
		port, err := s.reservePort()
		if err != nil {
			return err
		}
		urls[i] = []url.URL{{Scheme: "http", Host: address(port)}}
	}
	config := embed.NewConfig()
	config.Dir = s.Path("state", "etcd")
	config.ListenClientUrls, config.AdvertiseClientUrls = urls[0], urls[0]
	config.ListenPeerUrls, config.AdvertisePeerUrls = urls[1], urls[1]
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.LogLevel, config.LogOutputs = "error", []string{s.Path("logs", "etcd.log")}
	config.UnsafeNoFsync = s.options.NoFsync
	config.QuotaBackendBytes = 8 << 30
	config.WatchProgressNotifyInterval = 5 * time.Second // as kubeadm sets it
	s.etcdConf = config

	s.onStop(s.StopEtcd)
	return s.StartEtcd(ctx)
}

// StartEtcd starts etcd again after StopEtcd, with its data and its port.
func (s *Sandbox) StartEtcd(ctx context.Context) error {
	if err := retryWhileInUse(func() (err error) {
		s.etcd, err = embed.StartEtcd(s.etcdConf)
		return err
	}); err != nil {
		return fmt.Errorf("start etcd: %w", err)
	}
	select {
	case <-s.etcd.Server.ReadyNotify():
		return nil
	case err := <-s.etcd.Err():
		return fmt.Errorf("start etcd: %w", err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// StopEtcd stops etcd and leaves kube-apiserver running without it.
func (s *Sandbox) StopEtcd() {
	if s.etcd != nil {
		s.etcd.Close()
		s.etcd = nil
	}
}

// RestartEtcd returns once kube-apiserver has reconnected to etcd.
func (s *Sandbox) RestartEtcd(ctx context.Context) error {
	s.StopEtcd()
	if err := s.StartEtcd(ctx); err != nil {
		return err
	}
	return s.awaitKubeAPIServer(ctx)
}

// EtcdURL returns the URL of etcd's clients, which serves /metrics too.
func (s *Sandbox) EtcdURL() string { return s.etcdConf.ListenClientUrls[0].String() }

// EtcdClient returns an in-process client, valid until etcd stops. The caller closes it.
func (s *Sandbox) EtcdClient() *clientv3.Client { return v3client.New(s.etcd.Server) }

// EtcdRevision returns etcd's revision, which every write raises by one.
func (s *Sandbox) EtcdRevision() int64 { return s.etcd.Server.KV().Rev() }

// EtcdWrite is one put or deletion.
type EtcdWrite struct {
	// Key is, for example, /registry/minions/node-0 or
	// /registry/internal.nodeconfig.dev/nodereports/<uid>.
	Key string
	// Bytes is the size of the value; 0 for a deletion.
	Bytes int
	// Value is what was stored: JSON for a custom resource.
	Value string
}

// EtcdWritesSince lists the writes after a revision that EtcdRevision returned, leases included.
func (s *Sandbox) EtcdWritesSince(ctx context.Context, revision int64) ([]EtcdWrite, error) {
	until := s.EtcdRevision()
	if until <= revision {
		return nil, nil
	}
	client := s.EtcdClient()
	defer func() { _ = client.Close() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var writes []EtcdWrite
	for batch := range client.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(revision+1)) {
		if err := batch.Err(); err != nil {
			return nil, fmt.Errorf("read etcd's history: %w", err)
		}
		for _, event := range batch.Events {
			revision = event.Kv.ModRevision
			if revision <= until {
				writes = append(writes, EtcdWrite{Key: string(event.Kv.Key), Bytes: len(event.Kv.Value), Value: string(event.Kv.Value)})
			}
		}
		if revision >= until {
			return writes, nil
		}
	}
	return nil, fmt.Errorf("etcd's history ended at revision %d of %d", revision, until)
}
