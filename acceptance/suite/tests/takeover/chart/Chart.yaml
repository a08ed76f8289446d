apiVersion: v2
name: redis-cluster
description: The shape of the best-known Redis Cluster chart, with the official image
version: 1.0.0
