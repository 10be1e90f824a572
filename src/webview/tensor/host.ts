import type { Channel } from "../shared/channel.js";
import type { TensorHost, TensorPage } from "./protocol.js";

export type Host = Channel<TensorPage, TensorHost>;
