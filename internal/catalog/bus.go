package catalog

import (
	"context"
	"database/sql"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// bus wakes whoever waits for a topic, on any replica. It only hastens: a wake may be
// for nothing or may be lost, so each waiter checks for itself, and has a time limit.
type bus struct {
	mu      sync.Mutex
	waiting map[string]map[chan struct{}]bool

	shared *sql.DB
	stop   context.CancelFunc
}

// Subscribe returns a channel that gets a value after each wake of a topic.
func (b *bus) Subscribe(topic string) (wakes <-chan struct{}, cancel func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting == nil {
		b.waiting = map[string]map[chan struct{}]bool{}
	}
	if b.waiting[topic] == nil {
		b.waiting[topic] = map[chan struct{}]bool{}
	}
	channel := make(chan struct{}, 1)
	b.waiting[topic][channel] = true
	return channel, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if delete(b.waiting[topic], channel); len(b.waiting[topic]) == 0 {
			delete(b.waiting, topic)
		}
	}
}

// Wake wakes a topic's subscribers.
func (b *bus) Wake(ctx context.Context, topic string) {
	if b.wake(topic); b.shared != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		_, _ = b.shared.ExecContext(ctx, `SELECT pg_notify('cairn', $1)`, topic)
	}
}

// wake is for this replica. The empty topic is all of them.
func (b *bus) wake(topic string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	topics := b.waiting
	if topic != "" {
		topics = map[string]map[chan struct{}]bool{topic: b.waiting[topic]}
	}
	for _, channels := range topics {
		for channel := range channels {
			select {
			case channel <- struct{}{}:
			default:
			}
		}
	}
}

func (b *bus) share(address string, db *sql.DB) {
	ctx, cancel := context.WithCancel(context.Background())
	b.shared, b.stop = db, cancel
	go func() {
		for ctx.Err() == nil {
			b.listen(ctx, address)
			time.Sleep(time.Second)
		}
	}()
}

func (b *bus) listen(ctx context.Context, address string) {
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close(context.WithoutCancel(ctx)) }()
	if _, err := conn.Exec(ctx, "LISTEN cairn"); err != nil {
		return
	}
	for topic := ""; ; { // first all, for what was missed
		b.wake(topic)
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return
		}
		topic = notification.Payload
	}
}

func (b *bus) stopSharing() {
	if b.stop != nil {
		b.stop()
	}
}
