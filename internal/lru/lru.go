// Package lru is a cache that is bounded by the weight of what it holds.
package lru

import (
	"container/list"
	"sync"
)

// Cache drops what was used longest ago. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	mu    sync.Mutex
	room  int64
	items map[K]*list.Element
	order list.List // of item, newest first
}

type item[K comparable, V any] struct {
	key    K
	value  V
	weight int64
}

// New returns a cache for that much weight. It always keeps the newest value.
func New[K comparable, V any](weight int64) *Cache[K, V] {
	return &Cache[K, V]{room: weight, items: map[K]*list.Element{}}
}

// Get returns a value, if it is there.
func (c *Cache[K, V]) Get(key K) (value V, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, found := c.items[key]
	if !found {
		return value, false
	}
	c.order.MoveToFront(element)
	return element.Value.(item[K, V]).value, true
}

// Put adds a value unless its key has one, and returns the one that stays.
func (c *Cache[K, V]) Put(key K, value V, weight int64) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if element, found := c.items[key]; found {
		return element.Value.(item[K, V]).value
	}
	c.items[key] = c.order.PushFront(item[K, V]{key, value, weight})
	for c.room -= weight; c.room < 0 && len(c.items) > 1; {
		oldest := c.order.Remove(c.order.Back()).(item[K, V])
		delete(c.items, oldest.key)
		c.room += oldest.weight
	}
	return value
}

// Drop removes the values whose keys are unwanted.
func (c *Cache[K, V]) Drop(unwanted func(K) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, element := range c.items {
		if unwanted(key) {
			c.room += c.order.Remove(element).(item[K, V]).weight
			delete(c.items, key)
		}
	}
}
