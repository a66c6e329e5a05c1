hypothesis: >
  On SciFact, an equal-weight fusion of the first stage's order and the cross-encoder's
  has a higher nDCG@10 than either order alone.
# First stage: the top 100 of BM25 and of the embedder, on title plus abstract, fused by
#   reciprocal rank (k=60). Its top 50 are the candidates of every arm.
# Reranked: those 50 in the cross-encoder's order, on title plus abstract at 512 tokens.
# Fused, the candidate: those two orders fused by reciprocal rank (k=60). Nothing is tuned.
# Ties go by document id, descending. Queries that share a relevant document form a group.
primary_metric: ndcg@10
smallest_change: 0.01
references: [first_stage, reranked]
alpha: 0.05
# BEIR's 300 test queries. The BM25 example (examples/scifact) has been scored on them before.
confirmation: {tag: test}
budget: {seconds: 14400}
data:
  ${EVALGATE_DATA:-../shared/data}/scifact/corpus.jsonl.gz:
    dec31c8182f3d744c7d2c09423756fd1d17cbef75808db13ba01cc0aab4d1ac6
  ${EVALGATE_DATA:-../shared/data}/scifact/queries.jsonl:
    8ff84a7c903f722981cd8d595c022660140c51867b27608a6d4910db86080313
  ${EVALGATE_DATA:-../shared/data}/scifact/qrels/train.tsv:
    ac0902d9b1cb717df182aaff1306175877fdb8f55bb5c3e8597ad694fc8e539f
  ${EVALGATE_DATA:-../shared/data}/scifact/qrels/test.tsv:
    68c0ac63f1c24b9e8ce497649694f09b2d0850bab7ec2b103cc66996f5f8b3a3
models:
  sentence-transformers/all-MiniLM-L6-v2: 1110a243fdf4706b3f48f1d95db1a4f5529b4d41
  cross-encoder/ms-marco-MiniLM-L6-v2: 233902d25c440f23af6f7d6e94d2946bac0bee0a
