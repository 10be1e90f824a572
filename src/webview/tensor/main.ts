import { connectToHost } from "../shared/page.js";
import type { TensorHost, TensorPage } from "./protocol.js";
import "./viewer.css";
import { Viewer } from "./viewer.js";

const viewer: Viewer = new Viewer(connectToHost<TensorPage, TensorHost>({ refresh: () => viewer.refresh() }));
void viewer.refresh();
