apiVersion: v2
name: cairn
description: The Cairn server, on PostgreSQL and a bucket
type: application
version: 0.1.0
# For the sleep action of a preStop hook.
kubeVersion: ">=1.30.0-0"
