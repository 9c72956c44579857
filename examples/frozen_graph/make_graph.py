"""Write frozen.pb, which stands in for a TensorFlow 1 model of yours. Then run `opship run import-and-deploy`."""

from pathlib import Path

import tensorflow.compat.v1 as tf

with tf.Graph().as_default() as graph, tf.Session() as session:
    x = tf.placeholder(tf.float32, [None, 2], name="x")
    keep_prob = tf.placeholder(tf.float32, [], name="keep_prob")
    weights, bias = tf.Variable([[1.0], [2.0]]), tf.Variable([0.1])
    tf.add(tf.matmul(tf.nn.dropout(x, keep_prob=keep_prob), weights), bias, name="y")
    session.run(tf.global_variables_initializer())
    frozen = tf.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])

Path(__file__).with_name("frozen.pb").write_bytes(frozen.SerializeToString())
